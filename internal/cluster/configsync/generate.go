package configsync

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
)

// The kinds that are generated.
const (
	classKind   = "DeviceClass"
	policyKind  = "ValidatingAdmissionPolicy"
	bindingKind = "ValidatingAdmissionPolicyBinding"
	// Only a release with the controller has these.
	mutatingKind        = "MutatingAdmissionPolicy"
	mutatingBindingKind = "MutatingAdmissionPolicyBinding"
)

func isMutating(kind string) bool { return kind == mutatingKind || kind == mutatingBindingKind }
func isPolicy(kind string) bool   { return kind == policyKind || kind == mutatingKind }
func isBinding(kind string) bool  { return kind == bindingKind || kind == mutatingBindingKind }

// object is one that share-proxy manifests prints. A policy and its binding have the same name.
type object struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
}

// key identifies an object.
type key struct{ kind, name string }

func (o object) key() key { return key{kind: o.Kind, name: o.Name} }

// policy returns the key of a binding's policy, and any other key as it is.
func (k key) policy() key { return key{kind: strings.TrimSuffix(k.kind, "Binding"), name: k.name} }

func needsController(labels map[string]string) bool { return labels[api.NeedsControllerLabel] != "" }

// asValues puts the chart's values into a message that names the flags of share-proxy manifests.
var asValues = strings.NewReplacer(
	"--largest-card", "configSync.largestCard",
	"--cards-per-node", "configSync.cardsPerNode",
	"--name", "configSync.names",
)

// generate returns the objects of the kinds that the release writes, and what an admin should know about them.
func (o Options) generate(cfg *config.Config, found findings, policyPrefix string) (objects []object, notes []string, _ error) {
	options := o.Given
	options.OnlyClasses = !o.Policies
	options.PolicyPrefix = policyPrefix
	options.Names = slices.Concat(o.Given.Names, found.Names)
	options.Elsewhere = slices.Collect(maps.Keys(found.Elsewhere))
	options.LargerCardAdvice = "If there is a larger card now, an admin must raise configSync.largestCard in the Helm release " + o.Release
	if options.LargestCardMiB == 0 && holdsEveryUnit(cfg, found.limitMiB()) {
		options.LargestCardMiB = found.limitMiB()
		options.LargerCardAdvice = "If there is a larger card now, an admin must run helm upgrade again, " +
			"or set configSync.largestCard, for the release " + o.Release
	}
	out, err := manifests.Generate(cfg, options)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot generate the classes and policies of this config:\n%s", asValues.Replace(err.Error()))
	}
	objects, err = decode(out.YAML)
	if err != nil {
		return nil, nil, err
	}
	for _, note := range out.Notes {
		notes = append(notes, "Note: "+asValues.Replace(note))
	}
	return slices.DeleteFunc(objects, func(obj object) bool { return obj.Kind == classKind && !o.Classes }), notes, nil
}

// holdsEveryUnit is false if the config has a memoryUnit for cards that the cluster does not have yet.
func holdsEveryUnit(cfg *config.Config, cardMiB int64) bool {
	for _, r := range cfg.Rules {
		for _, o := range r.Offers {
			if o.MemoryUnitMiB > cmp.Or(r.DeviceMemoryMiB, cardMiB) {
				return false
			}
		}
	}
	return true
}

func decode(text []byte) (objects []object, _ error) {
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text))
	for {
		var obj object
		err := decoder.Decode(&obj)
		switch {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("read the generated objects: %w", err)
		case obj.Kind != "": // the text starts with a comment
			objects = append(objects, obj)
		}
	}
}
