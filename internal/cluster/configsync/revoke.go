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
// Call the function even after an error, and then at once: it deletes by name a binding that could not be read.
func (o Options) prepareRevocation(ctx context.Context, client kubernetes.Interface) (func(context.Context) error, error) {
	name := o.Name + bindingSuffix
	inNamespace := client.RbacV1().RoleBindings(o.Namespace)
	inCluster := client.RbacV1().ClusterRoleBindings()
	var thisBinding, thisClusterBinding metav1.DeleteOptions
	binding, bindingErr := inNamespace.Get(ctx, name, metav1.GetOptions{})
	if bindingErr == nil {
		thisBinding = onlyUID(binding.UID)
	}
	clusterBinding, clusterErr := inCluster.Get(ctx, name, metav1.GetOptions{})
	if clusterErr == nil {
		thisClusterBinding = onlyUID(clusterBinding.UID)
	}
	revoke := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
		defer cancel()
		err := errors.Join(
			unlessGone(inCluster.Delete(ctx, name, thisClusterBinding)),
			unlessGone(inNamespace.Delete(ctx, name, thisBinding)))
		if err != nil {
			return fmt.Errorf("give up the Job's rights: %w; delete the ClusterRoleBinding and the RoleBinding %s if they are still there", err, name)
		}
		return nil
	}
	if err := errors.Join(bindingErr, clusterErr); err != nil {
		return revoke, fmt.Errorf("read the Job's own bindings: %w; run helm upgrade again", err)
	}
	return revoke, nil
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
