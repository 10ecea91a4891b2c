package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/util/podclaims"
)

// addUnprepared adds the claims that the scheduler has given the card, but that the proxy does not
// have: their pod may wait for a volume, and would start on the card later.
func (d *drainer) addUnprepared(ctx context.Context, c card, pods []corev1.Pod) error {
	for i := range pods {
		for _, name := range podclaims.Names(&pods[i]) {
			claim := pods[i].Namespace + "/" + name
			if c.prepared[claim] {
				continue
			}
			ids, err := d.cluster.AllocatedTo(ctx, d.Node, pods[i].Namespace, name)
			if err != nil {
				return err
			}
			c.claims[claim] = slices.ContainsFunc(ids, func(id string) bool { return c.ids[id] })
		}
	}
	return nil
}
