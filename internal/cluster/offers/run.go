package offers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// Cluster is the part of kube.Client that offers uses.
type Cluster interface {
	EachNode(ctx context.Context, selector string, visit func(*corev1.Node)) error
	Verify(ctx context.Context, all ...*nodes.Node) error
}

// Options choose the names, and shape their pods.
type Options struct {
	// Name is empty for all of them.
	Name string
	// Image is that of the pods. They name a namespace only if Namespace is set.
	Image, Namespace string
	Format           term.Format
}

// Run prints the offers. As text, one name's is a manifest with comments, which kubectl can apply.
func Run(ctx context.Context, cluster Cluster, o Options, out, errOut io.Writer) error {
	hosts, seen, err := readHosts(ctx, cluster)
	if err != nil {
		return err
	}
	report, err := o.report(hosts)
	if err != nil {
		return err
	}
	if len(report.Resources) == 0 {
		term.Line(errOut, "Found %s, and none on which share-proxy offers anything.", term.Count(seen, "node"))
	}
	switch {
	case o.Format.IsData():
		return term.Data(out, o.Format, report)
	case o.Name != "":
		// Nobody reads the comments of a manifest that is piped to kubectl.
		if warning := report.Resources[0].warning; warning != "" {
			term.Line(errOut, "Warning: %s", warning)
		}
		return term.Write(out, o.textOfOne(report))
	}
	return term.Write(out, o.text(report))
}

// readHosts also counts all Nodes.
func readHosts(ctx context.Context, cluster Cluster) (hosts []*host, seen int, _ error) {
	var toVerify []*nodes.Node
	err := cluster.EachNode(ctx, "", func(node *corev1.Node) {
		seen++
		if h := readHost(node); h.State != nodes.Absent {
			hosts = append(hosts, h)
			toVerify = append(toVerify, &h.Node)
		}
	})
	if err != nil {
		return nil, 0, err
	}
	return hosts, seen, cluster.Verify(ctx, toVerify...)
}

func (o Options) report(hosts []*host) (Report, error) {
	byName := map[string][]stock{}
	for _, h := range hosts {
		for name, s := range h.stocks() {
			byName[name] = append(byName[name], s)
		}
	}
	names := slices.Sorted(maps.Keys(byName))
	report := Report{Resources: []Resource{}, Notes: notesOn(hosts)}
	if o.Name != "" {
		if byName[o.Name] == nil {
			onOffer := cmp.Or(term.Some(names, 20), "nothing")
			return Report{}, fmt.Errorf("no node offers %s; on offer: %s%s", o.Name, onOffer, term.Section("Notes", report.Notes))
		}
		names = []string{o.Name}
	}
	for _, name := range names {
		p := place(name, byName[name])
		manifest, err := o.manifest(name, p)
		if err != nil {
			return Report{}, err
		}
		resource := Resource{Name: name, Manifest: manifest, Notes: p.notes, warning: p.warning}
		resource.Room, resource.Offers = sumUp(byName[name])
		report.Resources = append(report.Resources, resource)
	}
	return report, nil
}
