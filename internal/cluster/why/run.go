package why

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
)

// Cluster is the part of kube.Client that why uses.
type Cluster interface {
	podReader
	Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	EachPod(ctx context.Context, namespace, selector, name string, visit func(*corev1.Pod)) error
	EachPendingPod(ctx context.Context, namespace string, visit func(*corev1.Pod)) error
	EachWarning(ctx context.Context, namespace string, visit func(*corev1.Event)) error
	EachClaim(ctx context.Context, namespace string, visit func(*resourcev1.ResourceClaim)) error
	Workload(ctx context.Context, kind workloads.Kind, namespace, name string) (workloads.Workload, error)
	EachWorkload(ctx context.Context, kind workloads.Kind, namespace, selector string, visit func(workloads.Workload)) error
	EachNode(ctx context.Context, selector string, visit func(*corev1.Node)) error
	Verify(ctx context.Context, all ...*nodes.Node) error
	Inventory(ctx context.Context) (*inventory.Cluster, error)
}

// Options say what to explain, and in which format.
type Options struct {
	// Name is empty for all Pending pods. Then an empty Namespace stands for all.
	Namespace, Name string
	// Kind is empty if the name is a pod's.
	Kind   workloads.Kind
	Format term.Format
}

// Run reads what the user may read, and prints the explanation.
func Run(ctx context.Context, cluster Cluster, o Options, out io.Writer) error {
	report, err := answer(ctx, cluster, o)
	switch {
	case err != nil:
		return err
	case o.Format.IsData():
		return term.Data(out, o.Format, report)
	}
	return term.Write(out, report.Text())
}

// printable is a [Report], a [PendingReport] or a [WorkloadReport].
type printable interface{ Text() string }

func answer(ctx context.Context, cluster Cluster, o Options) (printable, error) {
	switch {
	case o.Name == "":
		return askAboutPending(ctx, cluster, o.Namespace)
	case o.Kind != "":
		return askAboutWorkload(ctx, cluster, o)
	}
	return askAboutPod(ctx, cluster, o)
}

// askAboutPod fails without the pod or the Nodes.
func askAboutPod(ctx context.Context, cluster Cluster, o Options) (Report, error) {
	pod, err := cluster.Pod(ctx, o.Namespace, o.Name)
	switch {
	case isAbsent(err, o.Name):
		return Report{}, fmt.Errorf("%w\n%s", err, workloadHint)
	case err != nil:
		return Report{}, err
	}
	f, err := readFleet(ctx, cluster, pod)
	if err != nil {
		return Report{}, err
	}
	r := explain(gather(ctx, cluster, pod, f))
	newAdviser(cluster, f).advise(ctx, &r, pod)
	return r, nil
}
