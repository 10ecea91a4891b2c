package inventory

import (
	"fmt"
	"reflect"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/share-proxy/share-proxy/internal/api"
)

// Kind is one list of a [Cluster]. Its text is the API's name for the resource.
type Kind string

// The kinds.
const (
	Nodes           Kind = "nodes"
	Pods            Kind = "pods"
	Namespaces      Kind = "namespaces"
	PriorityClasses Kind = "priorityclasses"
	Budgets         Kind = "poddisruptionbudgets"
	Jobs            Kind = "jobs"
	Quotas          Kind = "resourcequotas"
	VolumeClaims    Kind = "persistentvolumeclaims"
	Volumes         Kind = "persistentvolumes"
	AttachLimits    Kind = "csinodes"
	Claims          Kind = "resourceclaims"
	Slices          Kind = "resourceslices"
	Classes         Kind = "deviceclasses"
	TaintRules      Kind = "devicetaintrules"
	Templates       Kind = "resourceclaimtemplates"
)

// source says where a kind comes from, and where it goes.
type source struct {
	kind  Kind
	group schema.GroupVersion
	// only is a field selector.
	only string
	reducer
}

// sources has every kind. The controller's role must allow to list and watch each.
var sources = []source{
	{kind: Pods, group: corev1.SchemeGroupVersion, only: "status.phase!=Succeeded,status.phase!=Failed",
		reducer: into(ReadPod, func(c *Cluster) *[]*Pod { return &c.Pods })},
	{kind: Nodes, group: corev1.SchemeGroupVersion, reducer: into(ReadNode, func(c *Cluster) *[]*Node { return &c.Nodes })},
	{kind: Namespaces, group: corev1.SchemeGroupVersion, reducer: into(ReadNamespace, func(c *Cluster) *[]*Namespace { return &c.Namespaces })},
	{kind: Quotas, group: corev1.SchemeGroupVersion, reducer: into(ReadQuota, func(c *Cluster) *[]*Quota { return &c.Quotas })},
	{kind: VolumeClaims, group: corev1.SchemeGroupVersion, reducer: into(ReadVolumeClaim, func(c *Cluster) *[]*VolumeClaim { return &c.VolumeClaims })},
	{kind: Volumes, group: corev1.SchemeGroupVersion, reducer: into(ReadVolume, func(c *Cluster) *[]*Volume { return &c.Volumes })},
	{kind: AttachLimits, group: storagev1.SchemeGroupVersion, reducer: into(ReadAttachLimit, func(c *Cluster) *[]*AttachLimit { return &c.AttachLimits })},
	{kind: PriorityClasses, group: schedulingv1.SchemeGroupVersion,
		reducer: into(ReadPriorityClass, func(c *Cluster) *[]*PriorityClass { return &c.PriorityClasses })},
	{kind: Budgets, group: policyv1.SchemeGroupVersion, reducer: into(ReadBudget, func(c *Cluster) *[]*Budget { return &c.Budgets })},
	{kind: Jobs, group: batchv1.SchemeGroupVersion, reducer: into(ReadJob, func(c *Cluster) *[]*Job { return &c.Jobs })},
	{kind: Claims, group: resourcev1.SchemeGroupVersion, reducer: into(ReadClaim, func(c *Cluster) *[]*Claim { return &c.Claims })},
	{kind: Slices, group: resourcev1.SchemeGroupVersion, only: resourcev1.ResourceSliceSelectorDriver + "=" + api.Driver,
		reducer: into(ReadSlice, func(c *Cluster) *[]*Slice { return &c.Slices })},
	{kind: Classes, group: resourcev1.SchemeGroupVersion, reducer: into(ReadClass, func(c *Cluster) *[]*Class { return &c.Classes })},
	{kind: TaintRules, group: resourcev1.SchemeGroupVersion, reducer: into(ReadTaintRule, func(c *Cluster) *[]*TaintRule { return &c.TaintRules })},
	{kind: Templates, group: resourcev1.SchemeGroupVersion, reducer: into(ReadTemplate, func(c *Cluster) *[]*Template { return &c.Templates })},
}

// optional reports whether an older Kubernetes lacks the kind.
func (s source) optional() bool { return s.group == resourcev1.SchemeGroupVersion }

// reduced is an object of a [Cluster].
type reduced = metav1.ObjectMetaAccessor

// reducer hides the types of a kind.
type reducer struct {
	example runtime.Object
	reduce  func(runtime.Object) reduced
	add     func(*Cluster, reduced)
}

// into takes the function that reads a kind, and the list that has it.
func into[API any, Object interface {
	*API
	runtime.Object
}, Reduced reduced](read func(Object) Reduced, listIn func(*Cluster) *[]Reduced) reducer {
	return reducer{
		example: Object(new(API)),
		reduce:  func(object runtime.Object) reduced { return read(object.(Object)) },
		add: func(c *Cluster, object reduced) {
			list := listIn(c)
			*list = append(*list, object.(Reduced))
		},
	}
}

// Add reduces an object of the API, and puts it in its list. It panics for a kind that a Cluster lacks.
func (c *Cluster) Add(object runtime.Object) {
	for _, s := range sources {
		if reflect.TypeOf(object) == reflect.TypeOf(s.example) {
			s.add(c, s.reduce(object))
			return
		}
	}
	panic(fmt.Sprintf("the inventory has no list for %T", object))
}
