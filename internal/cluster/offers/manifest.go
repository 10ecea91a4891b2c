package offers

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file writes a pod to paste. Kubernetes' own types would give empty fields, and keys in the order of the alphabet.

const (
	// script shows what the container was given, and then holds it for an hour.
	script = "env | grep -e ^NVIDIA_ -e ^SHARE_PROXY_; nvidia-smi -L 2>/dev/null; sleep 3600"
	// claimName is that of the claim within the pod, and of the request within the claim.
	claimName = "gpu"
	// nobody is the usual ID of a user without privileges.
	nobody = 65534
	// A namespace with a quota on CPU or RAM rejects a pod that names none.
	smallCPU = "100m"
	smallRAM = "128Mi"
)

type object[Spec any] struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
	Spec       Spec     `yaml:"spec"`
}

type metadata struct {
	Name      string `yaml:"name"`
	Namespace string `yaml:"namespace,omitempty"`
}

type podSpec struct {
	RestartPolicy    corev1.RestartPolicy `yaml:"restartPolicy"`
	GraceSeconds     int                  `yaml:"terminationGracePeriodSeconds"`
	RuntimeClassName string               `yaml:"runtimeClassName,omitempty"`
	Tolerations      []toleration         `yaml:"tolerations,omitempty"`
	Affinity         affinity             `yaml:"affinity,omitempty"`
	ResourceClaims   []podClaim           `yaml:"resourceClaims,omitempty"`
	SecurityContext  podSecurity          `yaml:"securityContext,flow"`
	Containers       []container          `yaml:"containers"`
}

type toleration struct {
	Key    string             `yaml:"key"`
	Value  string             `yaml:"value,omitempty"`
	Effect corev1.TaintEffect `yaml:"effect"`
}

type affinity struct {
	NodeAffinity struct {
		Required struct {
			Terms []nodeTerm `yaml:"nodeSelectorTerms"`
		} `yaml:"requiredDuringSchedulingIgnoredDuringExecution"`
	} `yaml:"nodeAffinity"`
}

type nodeTerm struct {
	MatchFields []corev1.NodeSelectorRequirement `yaml:"matchFields,flow"`
}

type podClaim struct {
	Name     string `yaml:"name"`
	Template string `yaml:"resourceClaimTemplateName,omitempty"`
}

type podSecurity struct {
	RunAsNonRoot   bool `yaml:"runAsNonRoot"`
	RunAsUser      int  `yaml:"runAsUser"`
	SeccompProfile struct {
		Type corev1.SeccompProfileType `yaml:"type"`
	} `yaml:"seccompProfile"`
}

type container struct {
	Name      string   `yaml:"name"`
	Image     string   `yaml:"image"`
	Command   []string `yaml:"command"`
	Resources struct {
		Requests resourceList `yaml:"requests"`
		Limits   resourceList `yaml:"limits"`
		Claims   []podClaim   `yaml:"claims,omitempty"`
	} `yaml:"resources"`
	SecurityContext struct {
		AllowPrivilegeEscalation bool `yaml:"allowPrivilegeEscalation"`
		Capabilities             struct {
			Drop []string `yaml:"drop"`
		} `yaml:"capabilities"`
	} `yaml:"securityContext,flow"`
}

type resourceList struct {
	// CPU is a yaml.Node so that it can have a comment.
	CPU    yaml.Node      `yaml:"cpu"`
	Memory string         `yaml:"memory"`
	GPUs   map[string]int `yaml:",inline"`
}

type templateSpec struct {
	Spec struct {
		Devices struct {
			Requests []deviceRequest `yaml:"requests"`
		} `yaml:"devices"`
	} `yaml:"spec"`
}

type deviceRequest struct {
	Name    string `yaml:"name"`
	Exactly struct {
		DeviceClassName string `yaml:"deviceClassName"`
		Capacity        struct {
			Requests map[string]string `yaml:"requests"`
		} `yaml:"capacity"`
	} `yaml:"exactly"`
}

// manifest returns a pod that asks for one of the name, after its ResourceClaimTemplate if it needs one.
func (o Options) manifest(name string, p placement) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	spec := restrictedPod(o.Image, p)
	resources := &spec.Containers[0].Resources
	if p.claimMiB == 0 {
		resources.Limits.GPUs = map[string]int{name: 1}
	} else {
		template := o.template(name, term.Size(p.claimMiB))
		if err := encoder.Encode(template); err != nil {
			return "", fmt.Errorf("write a ResourceClaimTemplate for %s: %w", name, err)
		}
		spec.ResourceClaims = []podClaim{{Name: claimName, Template: template.Metadata.Name}}
		resources.Claims = []podClaim{{Name: claimName}}
	}
	if err := encoder.Encode(object[podSpec]{APIVersion: "v1", Kind: "Pod", Metadata: o.metadata("try " + name), Spec: spec}); err != nil {
		return "", fmt.Errorf("write a pod for %s: %w", name, err)
	}
	err := encoder.Close()
	return text.String(), err
}

// restrictedPod passes the strictest level of Pod Security. Its one container asks for no GPU yet.
func restrictedPod(image string, p placement) podSpec {
	main := container{Name: "main", Image: image, Command: []string{"sh", "-c", script}}
	main.SecurityContext.Capabilities.Drop = []string{"ALL"}
	small := resourceList{CPU: yaml.Node{Kind: yaml.ScalarNode, Value: smallCPU}, Memory: smallRAM}
	main.Resources.Requests = small
	main.Resources.Limits = small
	main.Resources.Requests.CPU.LineComment = "raise cpu and memory for real work, also in the limits"
	spec := podSpec{
		RestartPolicy:    corev1.RestartPolicyNever,
		GraceSeconds:     1,
		RuntimeClassName: p.runtimeClass,
		Tolerations:      p.tolerations(),
		SecurityContext:  podSecurity{RunAsNonRoot: true, RunAsUser: nobody},
		Containers:       []container{main},
	}
	spec.SecurityContext.SeccompProfile.Type = corev1.SeccompProfileTypeRuntimeDefault
	required := &spec.Affinity.NodeAffinity.Required
	for _, node := range p.pinnedTo { // a term can name only one node
		isNode := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
		required.Terms = append(required.Terms, nodeTerm{MatchFields: []corev1.NodeSelectorRequirement{isNode}})
	}
	return spec
}

// template has the size in its name, because it cannot be changed.
func (o Options) template(name, size string) object[templateSpec] {
	request := deviceRequest{Name: claimName}
	request.Exactly.DeviceClassName = api.ClassName(name)
	request.Exactly.Capacity.Requests = map[string]string{api.MemoryCapacity: size}
	template := object[templateSpec]{APIVersion: "resource.k8s.io/v1", Kind: "ResourceClaimTemplate", Metadata: o.metadata(name + " " + size)}
	template.Spec.Spec.Devices.Requests = []deviceRequest{request}
	return template
}

// metadata makes an object's name of the words. It keeps the end of a long one, in which resource names differ.
func (o Options) metadata(words string) metadata {
	name := api.Slug(words)
	name = name[max(0, len(name)-validation.DNS1123LabelMaxLength):]
	return metadata{Name: strings.TrimPrefix(name, "-"), Namespace: o.Namespace}
}
