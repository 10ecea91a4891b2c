package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/lib/podclaims"
)

// podClaim is a claim while one pod has it. For that long its devices stay the same.
type podClaim struct {
	pod  types.UID
	name string
}

// placeClaims finds which claims of the pods have the card. The scheduler's word comes first: a pod
// that waits for a volume has a claim that is not prepared yet, and the proxy may still have an
// earlier claim of the same name.
func (d *drainer) placeClaims(ctx context.Context, c card, pods []corev1.Pod) error {
	for i := range pods {
		pod := &pods[i]
		for _, name := range podclaims.Names(pod) {
			key := podClaim{pod: pod.UID, name: name}
			if d.allocated[key] == nil {
				ids, err := d.cluster.AllocatedTo(ctx, d.Node, pod.Namespace, name)
				if err != nil {
					return err
				}
				d.allocated[key] = ids
			}
			claim := pod.Namespace + "/" + name
			if c.hasClaim(claim, d.allocated[key]) {
				c.claims.Insert(claim)
			} else {
				c.claims.Delete(claim)
			}
		}
	}
	return nil
}

// noteUnlisted reads what [card.wasGivenACard] goes by. It comes after placeClaims.
func (d *drainer) noteUnlisted(ctx context.Context, c *card, report status.Report, pods []corev1.Pod) error {
	n, err := d.cluster.VerifiedNode(ctx, d.Node)
	if err != nil {
		return err
	}
	c.names = n.Summary.Names()
	for _, r := range report.Resources {
		c.names = append(c.names, r.Name)
	}
	for i := range pods {
		pod := &pods[i]
		if c.claimedBy(pod) {
			continue
		}
		for _, name := range podclaims.Names(pod) {
			devices, err := d.cluster.ClaimedDevices(ctx, d.Node, pod.Namespace, name)
			if err != nil {
				return err
			}
			if len(devices) > 0 {
				c.unlistedClaims.Insert(pod.Namespace + "/" + name)
			}
		}
	}
	return nil
}

// hasClaim goes by the proxy if the allocation names no device that it lists, as while the slices are missing.
func (c card) hasClaim(claim string, allocated []string) bool {
	unlisted := func(id string) bool {
		_, listed := c.ids[id]
		return !listed
	}
	if slices.ContainsFunc(allocated, func(id string) bool { return c.ids[id] }) {
		return true
	}
	return c.prepared.Has(claim) && (len(allocated) == 0 || slices.ContainsFunc(allocated, unlisted))
}
