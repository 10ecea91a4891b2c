package configsync

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
)

// inventory is the cluster's classes, policies and bindings. It decides which of them may be written or deleted.
type inventory struct {
	objects map[key]metav1.Object
	// The owners of the release's objects. Each is zero if the release writes no such object.
	classOwner, policyOwner, controllerOwner metav1.OwnerReference
}

// ownerFor returns the owner that the release gives an object.
func (inv inventory) ownerFor(kind string, labels map[string]string) metav1.OwnerReference {
	switch {
	case kind == classKind:
		return inv.classOwner
	case needsController(labels):
		return inv.controllerOwner
	}
	return inv.policyOwner
}

func (inv inventory) has(k key) bool { return inv.objects[k] != nil }

// ownerOf returns the object's reference to the release. It goes by name, since an object
// of an earlier install may not have been collected yet.
func (inv inventory) ownerOf(k key) (metav1.OwnerReference, bool) {
	obj := inv.objects[k]
	if obj == nil {
		return metav1.OwnerReference{}, false
	}
	own := inv.ownerFor(k.kind, obj.GetLabels())
	for _, ref := range obj.GetOwnerReferences() {
		if ref.Kind == own.Kind && ref.Name == own.Name {
			return ref, true
		}
	}
	return metav1.OwnerReference{}, false
}

// isOurs is false for an object that kubectl apply has since written over.
func (inv inventory) isOurs(k key) bool {
	_, owned := inv.ownerOf(k)
	return owned && !inv.isAppliedByHand(k)
}

func (inv inventory) isAppliedByHand(k key) bool {
	return inv.has(k) && inv.objects[k].GetAnnotations()[corev1.LastAppliedConfigAnnotation] != ""
}

// isShared reports whether another release's Job owns a class. Each release that needs
// the class becomes an owner, so that it stays until the last has gone, and none changes it.
func (inv inventory) isShared(k key) bool {
	own := inv.classOwner
	isAnother := func(ref metav1.OwnerReference) bool {
		return ref.Kind == own.Kind && ref.Name != own.Name && strings.HasSuffix(ref.Name, classOwnerSuffix)
	}
	return k.kind == classKind && inv.has(k) && !inv.isAppliedByHand(k) && slices.ContainsFunc(inv.objects[k].GetOwnerReferences(), isAnother)
}

func (inv inventory) isForeign(k key) bool { return inv.has(k) && !inv.isOurs(k) }

// isUnbound reports whether an admin has deleted the binding of one of the release's policies. A run creates
// the binding first and deletes it last, so it never leaves a policy in that state. It cannot do that for
// the controller's policies, so those always get their bindings back.
func (inv inventory) isUnbound(name string) bool {
	owner, owned := inv.ownerOf(key{kind: policyKind, name: name})
	return owned && owner.UID == inv.policyOwner.UID && !inv.has(key{kind: bindingKind, name: name})
}

// sorted returns the keys by kind, and so each policy before its binding.
func (inv inventory) sorted() []key {
	return slices.SortedFunc(maps.Keys(inv.objects), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
	})
}

// lastFindings returns what the release's objects were generated from.
func (inv inventory) lastFindings() (last findings) {
	last.Elsewhere = map[string]string{}
	for _, k := range inv.sorted() {
		if !inv.isOurs(k) {
			continue
		}
		stored := parseFindings(inv.objects[k].GetAnnotations()[findingsAnnotation])
		last.LargestCardMiB = max(last.LargestCardMiB, stored.LargestCardMiB)
		last.Complete = last.Complete || stored.Complete
		last.Names = append(last.Names, stored.Names...)
		if k.kind == policyKind { // a shared class may have another release's
			maps.Copy(last.Elsewhere, stored.Elsewhere)
		}
	}
	return last
}

// additions returns the classes, the mutating policies, and the validating ones that do not exist yet, with their bindings.
// The mutating ones can come early: until the rest follows, a pod that they change in a new way is only rejected or kept waiting.
func (inv inventory) additions(want []object) []object {
	return slices.DeleteFunc(slices.Clone(want), func(obj object) bool {
		policy := obj.key().policy()
		return policy.kind == policyKind && inv.has(policy)
	})
}

// interimPolicies returns the counterpart of each policy that rejects pods for the release now, with its binding.
// The two lists differ only in the policies' names.
func (inv inventory) interimPolicies(final, interim []object) (objects []object) {
	for i, obj := range final {
		inForce := inv.isOurs(key{kind: policyKind, name: obj.Name}) && inv.isOurs(key{kind: bindingKind, name: obj.Name})
		if inForce && !isMutating(obj.Kind) && !strings.HasSuffix(obj.Name, "-warnings") {
			objects = append(objects, interim[i])
		}
	}
	return objects
}

// writable leaves out what is not the release's to write, and explains that in notes.
func (inv inventory) writable(want []object) (objects []object, notes []string) {
	var sharedClasses, foreignClasses []string
	var foreignPolicies []key
	for _, obj := range want {
		switch {
		case inv.isShared(obj.key()):
			sharedClasses = append(sharedClasses, obj.Name)
		case obj.Kind == classKind && inv.isForeign(obj.key()):
			foreignClasses = append(foreignClasses, obj.Name)
		case inv.isForeign(obj.key()) || inv.isForeign(obj.key().policy()):
			foreignPolicies = append(foreignPolicies, obj.key().policy())
		case obj.Kind == bindingKind && inv.isUnbound(obj.Name):
			notes = append(notes, fmt.Sprintf("The binding %s was deleted, and stays so. To get it back, "+
				"run kubectl delete validatingadmissionpolicy %[1]s and then helm upgrade.", obj.Name))
		default:
			objects = append(objects, obj)
		}
	}
	if len(sharedClasses) > 0 {
		notes = append(notes, fmt.Sprintf("These DeviceClasses are shared with another release, and are left as they are: %s.", listSome(sharedClasses)))
	}
	const handOver = "These %s were made by hand or by another release, and are left as they are. " +
		"To hand them over, run this and then helm upgrade: %s"
	if len(foreignClasses) > 0 {
		notes = append(notes, fmt.Sprintf(handOver, "DeviceClasses", "kubectl delete deviceclass "+strings.Join(foreignClasses, " ")))
	}
	if len(foreignPolicies) > 0 {
		notes = append(notes, fmt.Sprintf(handOver, "policies", deletePolicies(slices.Compact(foreignPolicies))))
	}
	return objects, notes
}

// obsolete returns the release's objects that are not wanted, in the order in which to delete them.
func (inv inventory) obsolete(want []object) []key {
	return slices.DeleteFunc(inv.sorted(), func(k key) bool { return !inv.isOurs(k) || inv.isShared(k) || wants(want, k) })
}

// shared returns the wanted classes that another release owns.
func (inv inventory) shared(want []object) []key {
	return slices.DeleteFunc(inv.sorted(), func(k key) bool { return !inv.isShared(k) || !wants(want, k) })
}

// givenUp returns the objects that name the release as an owner, and must not be deleted with it.
func (inv inventory) givenUp(want []object) (keys []key) {
	for _, k := range inv.sorted() {
		_, owned := inv.ownerOf(k)
		if owned && (inv.isAppliedByHand(k) || (inv.isShared(k) && !wants(want, k))) {
			keys = append(keys, k)
		}
	}
	return keys
}

// appliedByHand has a note if policies from share-proxy manifests apply beside the release's.
func (inv inventory) appliedByHand(want []object) (notes []string) {
	var policies []key
	for _, k := range inv.sorted() {
		obj := inv.objects[k]
		byHand := obj.GetLabels()[api.GeneratedLabel] != "" && obj.GetAnnotations()[helmReleaseAnnotation] == ""
		if isPolicy(k.kind) && byHand && !wants(want, k) {
			policies = append(policies, k)
		}
	}
	if len(policies) == 0 {
		return nil
	}
	return []string{"Policies that were applied by hand judge pods too, and do not follow the config. " +
		"Unless another install needs them, run: " + deletePolicies(policies)}
}

func wants(want []object, k key) bool {
	return slices.ContainsFunc(want, func(obj object) bool { return obj.key() == k })
}

func deletePolicies(policies []key) string {
	kinds := "validatingadmissionpolicy,validatingadmissionpolicybinding"
	if slices.ContainsFunc(policies, func(k key) bool { return k.kind == mutatingKind }) {
		kinds = "mutatingadmissionpolicy,mutatingadmissionpolicybinding," + kinds
	}
	var names []string
	for _, k := range policies {
		names = append(names, k.name)
	}
	return "kubectl delete --ignore-not-found " + kinds + " " + strings.Join(names, " ")
}

// describeChanges leaves out the bindings, and the interim policies.
func describeChanges(applied []object, deleted []key) []string {
	counts := map[string]int{}
	for _, obj := range applied {
		counts[obj.Kind]++
	}
	lines := []string{fmt.Sprintf("Applied DeviceClasses: %d, policies: %d.", counts[classKind], counts[policyKind]+counts[mutatingKind])}
	var names []string
	for _, k := range deleted {
		if !isBinding(k.kind) && !strings.Contains(k.name, interimSuffix+"-") {
			names = append(names, k.name)
		}
	}
	if len(names) > 0 {
		lines = append(lines, fmt.Sprintf("Deleted, since the config no longer needs them: %s.", listSome(names)))
	}
	return lines
}
