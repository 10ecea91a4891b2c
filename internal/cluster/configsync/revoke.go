package configsync

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// revokeTimeout fits in a pod's grace period.
const revokeTimeout = 20 * time.Second

// prepareRevocation returns a function that deletes the Job's bindings, which Helm would leave behind if it were
// interrupted. It goes by their UIDs, since the next upgrade makes bindings of the same name for its own Job.
func (o Options) prepareRevocation(ctx context.Context, client kubernetes.Interface) (func(context.Context) error, error) {
	name := o.Name + bindingSuffix
	inNamespace := client.RbacV1().RoleBindings(o.Namespace)
	inCluster := client.RbacV1().ClusterRoleBindings()
	binding, err := inNamespace.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the Job's own RoleBinding: %w; let the Helm chart run this command", err)
	}
	clusterBinding, err := inCluster.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the Job's own ClusterRoleBinding: %w; let the Helm chart run this command", err)
	}
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
		defer cancel()
		err := errors.Join(
			unlessGone(inCluster.Delete(ctx, name, onlyUID(clusterBinding.UID))),
			unlessGone(inNamespace.Delete(ctx, name, onlyUID(binding.UID))))
		if err != nil {
			return fmt.Errorf("give up the Job's rights: %w; delete the ClusterRoleBinding and the RoleBinding %s if they are still there", err, name)
		}
		return nil
	}, nil
}

func onlyUID(uid types.UID) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(uid))}
}

// unlessGone drops the error of a deletion whose object has been deleted or replaced already.
func unlessGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
