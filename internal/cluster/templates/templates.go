// Package templates decides which ResourceClaimTemplates a namespace lacks for the memory that its pods ask for by name. It is pure.
//
// No template is deleted for lack of use: there is only one for each size, and the next pod of that size
// then needs no controller. Each is owned by its DeviceClass, so Kubernetes deletes it with that.
package templates

import (
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api/claimtemplate"
	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// Plan is for one namespace.
type Plan struct {
	// Missing has the templates to make, by name.
	Missing map[string]*Missing
	// Events are all that hold now.
	Events []events.Event
	// LacksClass is set if a pod waits for a DeviceClass.
	LacksClass bool
}

// Missing is a template, with the pods that wait for it.
type Missing struct {
	Template *resourcev1.ResourceClaimTemplate
	Pods     []*inventory.Pod
}

// Decide takes the pods and templates of one namespace, and the cluster's classes.
func Decide(pods []*inventory.Pod, templates []*inventory.Template, classes []*inventory.Class) Plan {
	plan := Plan{Missing: map[string]*Missing{}}
	existing := inventory.ByName(templates)
	classByName := inventory.ByName(classes)
	for _, pod := range pods {
		for _, claim := range pod.Claims {
			request, ours := claimtemplate.Parse(claim.Template)
			if ours && !pod.Terminating() {
				plan.add(pod, claim.Template, request, existing[claim.Template], classByName[request.Class])
			}
		}
	}
	return plan
}

// add judges one template that a pod names. The template and the class are nil if they do not exist.
func (p *Plan) add(pod *inventory.Pod, name string, request claimtemplate.Request, template *inventory.Template, class *inventory.Class) {
	switch {
	case template != nil && template.Differs:
		p.Events = append(p.Events, differs(pod, name, request))
	case template != nil || pod.Node != "": // a pod that is bound has its claims
	case class == nil || class.Resource != "": // a class for memory serves no resource name
		p.LacksClass = true
		cause := fmt.Sprintf("there is no DeviceClass %s for memory; apply what share-proxy manifests prints, or create the pod again", request.Class)
		p.Events = append(p.Events, notMade(pod, name, cause))
	case p.Missing[name] == nil:
		p.Missing[name] = &Missing{Template: newTemplate(pod.Namespace, name, request, class), Pods: []*inventory.Pod{pod}}
	default:
		p.Missing[name].Pods = append(p.Missing[name].Pods, pod)
	}
}

func newTemplate(namespace, name string, request claimtemplate.Request, class *inventory.Class) *resourcev1.ResourceClaimTemplate {
	owner := metav1.OwnerReference{APIVersion: resourcev1.SchemeGroupVersion.String(), Kind: "DeviceClass", Name: class.Name, UID: class.UID}
	return &resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: request.Spec()},
	}
}

// Refused returns the Events for the API server's refusal to create the template.
func (m *Missing) Refused(err error) (all []events.Event) {
	for _, pod := range m.Pods {
		all = append(all, notMade(pod, m.Template.Name, err.Error()))
	}
	return all
}

func notMade(pod *inventory.Pod, name, cause string) events.Event {
	return events.Event{
		About:   pod.Reference(),
		Warning: true,
		Reason:  claimtemplate.ReasonNotMade,
		Message: fmt.Sprintf("The pod waits, since the ResourceClaimTemplate %s cannot be made: %s", name, cause),
	}
}

func differs(pod *inventory.Pod, name string, request claimtemplate.Request) events.Event {
	return events.Event{
		About:   pod.Reference(),
		Warning: true,
		Reason:  claimtemplate.ReasonDiffers,
		Message: fmt.Sprintf("The ResourceClaimTemplate %s is not share-proxy's plain request for %d MiB, so the pod may get something else; "+
			"delete that template, and then the pod", name, request.MiB),
	}
}
