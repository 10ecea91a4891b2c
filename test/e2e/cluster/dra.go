package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
)

// ResourceAPI is the path of the API group that DRA uses.
const ResourceAPI = "/apis/resource.k8s.io/v1"

// HasDRA reports whether this version of Kubernetes can run "via: dra".
func (c *Cluster) HasDRA() bool { return c.Version >= "1.36" }

// Claim describes a claim for one device.
type Claim struct {
	// Name is that of an offer.
	Name string
	// Memory, such as 4Gi, is for a memory offer.
	Memory string
	// Selector, if set, is a CEL expression.
	Selector string
}

// ClassName is the DeviceClass that share-proxy manifests prints for a resource name.
func ClassName(resource string) string {
	return "share-proxy." + strings.ReplaceAll(resource, "/", ".")
}

func (c Claim) spec() Object {
	request := Object{"deviceClassName": ClassName(c.Name)}
	if c.Memory != "" {
		request["capacity"] = Object{"requests": Object{"memory": c.Memory}}
	}
	if c.Selector != "" {
		request["selectors"] = []Object{{"cel": Object{"expression": c.Selector}}}
	}
	return Object{"devices": Object{"requests": []Object{{"name": "gpu", "exactly": request}}}}
}

// TemplateFor makes a ResourceClaimTemplate, and returns its name.
func (n *Node) TemplateFor(c Claim) string {
	n.t.Helper()
	var made struct{ Metadata Metadata }
	n.must(json.Unmarshal(n.Send(http.MethodPost, ResourceAPI+"/namespaces/"+workloadNamespace+"/resourceclaimtemplates", Object{
		"metadata": Object{"generateName": "claim-"},
		"spec":     Object{"spec": c.spec()},
	}), &made))
	return made.Metadata.Name
}

// SharedClaim makes a ResourceClaim that several pods can name, and returns its name.
func (n *Node) SharedClaim(c Claim) string {
	n.t.Helper()
	name := fmt.Sprint("shared-", n.nextSerial())
	n.Send(http.MethodPost, ResourceAPI+"/namespaces/"+workloadNamespace+"/resourceclaims", Object{
		"metadata": Object{"name": name},
		"spec":     c.spec(),
	})
	return name
}

// ApplyManifestsOf applies what share-proxy manifests prints for the config and these flags.
func (n *Node) ApplyManifestsOf(config string, flags ...string) {
	n.t.Helper()
	generate := exec.Command(proxyProgram.path(n.cluster.Root), append([]string{"manifests", "--config", "-"}, flags...)...)
	generate.Stdin = strings.NewReader(config)
	text, err := output(generate)
	n.must(err)
	apply := n.cluster.Command("kubectl", "apply", "--validate=strict", "--filename", "-")
	apply.Stdin = strings.NewReader(text)
	_, err = output(apply)
	n.must(err)
}

// Published counts, for each name, the devices in the node's slices that are open to new claims, and all of them.
func (n *Node) Published() (open, all Counts) {
	n.t.Helper()
	var slices struct {
		Items []struct {
			Spec struct {
				Devices []struct {
					Attributes map[string]struct{ String string }
					Taints     []struct{}
				}
			}
		}
	}
	n.must(n.API.Get(ResourceAPI+"/resourceslices?fieldSelector=spec.nodeName="+n.Name, &slices))
	open = Counts{}
	all = Counts{}
	for _, slice := range slices.Items {
		for _, device := range slice.Spec.Devices {
			name := device.Attributes["resource"].String
			all[name]++
			if len(device.Taints) == 0 {
				open[name]++
			}
		}
	}
	return open, all
}

// RecordSlices returns a function that gives each write of the node's slices since this call, as a watch event in JSON.
// That function takes a second.
func (n *Node) RecordSlices() (writes func() []string) {
	n.t.Helper()
	path := ResourceAPI + "/resourceslices?fieldSelector=spec.nodeName=" + n.Name
	var now struct {
		Metadata struct{ ResourceVersion string }
	}
	n.must(n.API.Get(path, &now))
	return func() []string {
		events := n.Send(http.MethodGet, path+"&watch=true&timeoutSeconds=1&resourceVersion="+now.Metadata.ResourceVersion, nil)
		return slices.Collect(strings.Lines(string(events)))
	}
}

// AwaitOpen waits until the slices have so many devices that are open to new claims.
func (n *Node) AwaitOpen(want Counts) {
	n.t.Helper()
	n.Await("the slices", func() error {
		open, _ := n.Published()
		return open.Match(want)
	})
}

// AwaitNoSlices waits until the node publishes no device.
func (n *Node) AwaitNoSlices() {
	n.t.Helper()
	n.Await("the slices to go", func() error {
		if _, all := n.Published(); len(all) > 0 {
			return fmt.Errorf("they have %v", all)
		}
		return nil
	})
}

// WithoutBinding keeps the scheduler off the node during change. If a pod is deleted while it is being
// bound, the scheduler of 1.37 can keep its device for two minutes.
func (n *Node) WithoutBinding(change func()) {
	n.t.Helper()
	n.Send(http.MethodPatch, n.Path(), Object{"spec": Object{"unschedulable": true}})
	defer n.Send(http.MethodPatch, n.Path(), Object{"spec": Object{"unschedulable": false}})
	change()
}

// Hurry makes the kubelet try the pods again now. After a claim has failed to prepare, or to
// unprepare, it would wait for up to 90 s.
func (n *Node) Hurry(pods ...Pod) {
	n.t.Helper()
	for _, pod := range pods {
		n.must(ignoreNotFound(n.API.Do(http.MethodPatch, pod.path(), touch())))
	}
}
