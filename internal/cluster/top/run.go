package top

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// Cluster is the part of kube.Client that top uses.
type Cluster interface {
	EachPod(ctx context.Context, namespace, selector, name string, visit func(*corev1.Pod)) error
}

// Grouping says what a row stands for.
type Grouping string

// The groupings.
const (
	ByPod       Grouping = "pod"
	ByNamespace Grouping = "namespace"
)

// Options choose the pods, and how to show them.
type Options struct {
	// Namespace is empty for all of them.
	Namespace, Selector, Pod string
	// Idle, if set, leaves only the pods that are reported idle on all their cards for that long.
	Idle   *time.Duration
	By     Grouping
	Format term.Format
	// Now is the end of every idle time.
	Now time.Time
}

// Run prints the chosen pods' figures. Why some or all of them are missing goes to errOut.
func Run(ctx context.Context, cluster Cluster, o Options, out, errOut io.Writer) error {
	list := newListing(o.Now)
	err := cluster.EachPod(ctx, o.Namespace, o.Selector, o.Pod, list.add)
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w\n%s", err, o.neededRight())
	case err != nil:
		return err
	case o.Pod != "" && list.seen == 0:
		return fmt.Errorf("there is no pod %s %s", o.Pod, o.scope())
	}
	pods := list.gpuPods()
	found := takeCensus(pods)
	if o.Idle != nil {
		pods = slices.DeleteFunc(pods, func(p Pod) bool { return !p.idleFor(*o.Idle) })
	}
	if err := o.write(out, pods); err != nil {
		return err
	}
	if len(pods) == 0 {
		term.Line(errOut, "%s", o.whyEmpty(list, found))
	}
	// JSON and YAML say for each pod what is unknown.
	if len(pods) == 0 || !o.Format.IsData() {
		for _, hint := range o.hints(found) {
			term.Line(errOut, "%s", hint)
		}
	}
	return nil
}

func (o Options) write(out io.Writer, pods []Pod) error {
	if o.By == ByNamespace {
		return o.writeNamespaces(out, byNamespace(pods))
	}
	switch {
	case o.Format.IsData():
		return term.List(out, o.Format, "pods", pods)
	case o.Format == term.FormatCSV:
		return writeCardsCSV(out, pods)
	case o.Format == term.FormatWide:
		return term.Write(out, o.cardTable(pods))
	}
	return term.Write(out, o.podTable(pods))
}

func (o Options) writeNamespaces(out io.Writer, namespaces []Namespace) error {
	switch {
	case o.Format.IsData():
		return term.List(out, o.Format, "namespaces", namespaces)
	case o.Format == term.FormatCSV:
		return writeNamespacesCSV(out, namespaces)
	}
	return term.Write(out, namespaceTable(namespaces))
}
