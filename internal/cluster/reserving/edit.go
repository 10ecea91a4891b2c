package reserving

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// editNode returns once the watch shows the change, so that the next decision sees it.
func (e *Executor) editNode(ctx context.Context, name string, dryRun []string, edit func(*corev1.Node) error) error {
	before, err := e.Core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the node %s: %w", name, err)
	}
	after := before.DeepCopy()
	if err := edit(after); err != nil {
		return err
	}
	patch, err := patchBetween(before, after)
	if err != nil {
		return err
	}
	after, err = e.Core.Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	switch {
	case err != nil:
		return fmt.Errorf("patch the node %s: %w", name, err)
	case dryRun != nil:
		return nil
	}
	return e.Inventory.AwaitNode(ctx, name, after.ResourceVersion)
}

// editPod writes nothing if the edit changes nothing.
func (e *Executor) editPod(ctx context.Context, seen *inventory.Pod, dryRun []string, edit func(*corev1.Pod)) error {
	pods := e.Core.Pods(seen.Namespace)
	before, err := pods.Get(ctx, seen.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return fmt.Errorf("read the pod %s: %w", seen.Key(), err)
	case before.UID != seen.UID:
		return changed("pods", seen.Name)
	}
	after := before.DeepCopy()
	edit(after)
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	patch, err := patchBetween(before, after)
	if err != nil {
		return err
	}
	if _, err := pods.Patch(ctx, seen.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: dryRun}); err != nil {
		return fmt.Errorf("patch the pod %s: %w", seen.Key(), err)
	}
	return nil
}

// patchBetween returns a patch that applies only to that version of the object. To that end it clears the version of before.
func patchBetween(before, after metav1.Object) ([]byte, error) {
	before.SetResourceVersion("")
	old, oldErr := json.Marshal(before)
	edited, editedErr := json.Marshal(after)
	if err := errors.Join(oldErr, editedErr); err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(old, edited, before)
}

func changed(resource, name string) error {
	return apierrors.NewConflict(corev1.Resource(resource), name, errors.New("it has changed since the plan was made"))
}
