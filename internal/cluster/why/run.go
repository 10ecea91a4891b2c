package why

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/lib/podclaims"
)

// Cluster is the part of kube.Client that why uses.
type Cluster interface {
	Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	Events(ctx context.Context, pod *corev1.Pod) ([]corev1.Event, error)
	Claim(ctx context.Context, namespace, name string) (*resourcev1.ResourceClaim, error)
	AllocatedTo(ctx context.Context, node, namespace, claim string) (ids []string, err error)
	EachNode(ctx context.Context, selector string, visit func(*corev1.Node)) error
	Verify(ctx context.Context, all ...*nodes.Node) error
}

// Options name the pod, and the format of the explanation.
type Options struct {
	Namespace, Pod string
	Format         term.Format
}

// Run reads what the user may read, and prints the explanation.
func Run(ctx context.Context, cluster Cluster, o Options, out io.Writer) error {
	in, err := gather(ctx, cluster, o)
	if err != nil {
		return err
	}
	report := Explain(in)
	if o.Format == term.FormatJSON {
		return term.Data(out, o.Format, report)
	}
	return term.Write(out, report.Text())
}

// gather fails without the pod or the Nodes. Events and claims that cannot be read are only noted as such.
func gather(ctx context.Context, cluster Cluster, o Options) (Input, error) {
	pod, err := cluster.Pod(ctx, o.Namespace, o.Pod)
	if err != nil {
		return Input{}, err
	}
	in := Input{Pod: pod, Now: time.Now()}
	if pod.Spec.NodeName != "" {
		in.Events, err = cluster.Events(ctx, pod)
		in.EventsUnread = err != nil
	}
	gatherClaims(ctx, cluster, &in)
	err = cluster.EachNode(ctx, "", func(node *corev1.Node) { in.Nodes = append(in.Nodes, Consider(pod, node)) })
	if err != nil {
		return Input{}, err
	}
	all := make([]*nodes.Node, len(in.Nodes))
	for i := range in.Nodes {
		all[i] = &in.Nodes[i].Node
	}
	if err := cluster.Verify(ctx, all...); err != nil {
		return Input{}, err
	}
	return in, nil
}

func gatherClaims(ctx context.Context, cluster Cluster, in *Input) {
	pod := in.Pod
	bound := pod.Spec.NodeName != ""
	generated := pod.Status.ExtendedResourceClaimStatus
	for _, name := range podclaims.Names(pod) {
		if !bound && generated != nil && generated.ResourceClaimName == name {
			continue // the scheduler made this claim from the pod's limits, which are judged already
		}
		claim, err := cluster.Claim(ctx, pod.Namespace, name)
		if err != nil {
			in.ClaimsUnread = true
			continue
		}
		in.Claims = append(in.Claims, *claim)
		if bound {
			ids, _ := cluster.AllocatedTo(ctx, pod.Spec.NodeName, pod.Namespace, name) // without them, the pod's card counts as unknown
			in.ClaimedIDs = append(in.ClaimedIDs, ids...)
		}
	}
}
