// Package manifests works out the cluster objects that a config implies: a DeviceClass for each
// name that is offered through DRA, and admission policies for pods and claims. It is pure.
package manifests

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
)

// Options say what a config does not know about the cluster.
type Options struct {
	// Names are names that only a node can resolve, from a wildcard or from {product}.
	Names []string
	// Elsewhere are names that nodes without this config offer too. They count as passing through.
	Elsewhere []string
	// LargestCardMiB is the usable memory of the cluster's largest card, or 0 if it is unknown.
	LargestCardMiB int64
	// CardsPerNode is the most whole devices of one name on a node, partitions included, or 0 if it is unknown.
	CardsPerNode int
	// OnlyClasses leaves out the policies.
	OnlyClasses bool
	// Controller adds the policies for quotas and for memory by name. They need share-proxy-controller and Kubernetes 1.36.
	Controller bool
	// PolicyPrefix replaces share-proxy at the start of the policies' names.
	PolicyPrefix string
	// LargerCardAdvice is added to the message that rejects a request above the largest card.
	LargerCardAdvice string
}

// Output is the objects, and what their user should know about them.
type Output struct {
	YAML  []byte
	Notes []string
}

// Generate returns the objects for a config. The same input always gives the same text.
func Generate(cfg *config.Config, options Options) (Output, error) {
	if options.CardsPerNode < 0 {
		return Output{}, fmt.Errorf("--cards-per-node: %d is negative; "+
			"give the most whole devices of one name on a node, as in 8", options.CardsPerNode)
	}
	resources, err := resolve(cfg.Rules, options.Names)
	if err != nil {
		return Output{}, err
	}
	markElsewhere(resources, options.Elsewhere)
	objects, err := classes(resources)
	if err != nil {
		return Output{}, err
	}
	if options.OnlyClasses {
		text, err := encode(objects)
		return Output{YAML: text, Notes: unresolved(cfg.Rules, options.Names)}, err
	}
	if err := checkLargestCard(resources, options.LargestCardMiB); err != nil {
		return Output{}, err
	}
	var unconverted []string
	if options.Controller {
		unconverted = markConverted(resources)
	}
	converted := conversionsOf(resources, options.LargestCardMiB)
	podSearch := searchLimits(resources, byLimitViaDRA, options.LargestCardMiB)
	traps := trapsOf(resources)
	if options.Controller {
		traps.leaveToController()
	}
	cards := cardLimitOf(resources, traps, options.CardsPerNode)
	policies := []policy{
		podPolicy(podLimits(resources, options.LargestCardMiB), podSearch, cards, limitedNames(resources), converted, options.LargerCardAdvice),
		nodeNamePolicy(resources, converted),
		podWarnings(traps, converted),
	}
	if len(objects) > 0 {
		claimSearch := searchLimits(resources, viaDRA, options.LargestCardMiB)
		besideOthers := limitBesideOtherDrivers(resources, options.LargestCardMiB)
		claims := claimPolicy(claimLimits(resources, options.LargestCardMiB), claimSearch, besideOthers, cards, options.LargerCardAdvice)
		policies = append(policies, claims, claimWarnings(traps))
	}
	prefix := cmp.Or(options.PolicyPrefix, "share-proxy")
	if options.Controller {
		byName := byNamePolicy(prefix+"-memory-by-name", converted)
		objects = slices.Concat(objects, needingController(byName.objects()), needingController(quotaPolicies(prefix, cfg.Rules)))
	}
	for _, p := range policies {
		p.name = prefix + "-" + p.name
		if err := checkExpressions(p.name, p.spec()); err != nil {
			return Output{}, err
		}
		objects = append(objects, p.objects()...)
	}
	var out Output
	out.Notes = slices.Concat(unchecked(resources, options.LargestCardMiB), cards.unchecked(resources), unconverted, unresolved(cfg.Rules, options.Names))
	out.YAML, err = encode(objects)
	return out, err
}

// object is a Kubernetes object. The API's own types would print empty fields, such as status.
type object struct {
	APIVersion string   `yaml:"apiVersion"`
	Kind       string   `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
	Spec       any      `yaml:"spec"` // that of a class, a policy or a binding
}

type metadata struct {
	Name   string            `yaml:"name"`
	Labels map[string]string `yaml:"labels"`
}

func newObject(apiVersion, kind, name string, spec any) object {
	// The label lets kubectl find the objects that an edit of the config has made obsolete.
	return object{
		APIVersion: apiVersion,
		Kind:       kind,
		Metadata:   metadata{Name: name, Labels: map[string]string{api.GeneratedLabel: "true"}},
		Spec:       spec,
	}
}

// needingController gives the objects the label by which they are deleted with the controller.
func needingController(objects []object) []object {
	for _, o := range objects {
		o.Metadata.Labels[api.NeedsControllerLabel] = "true"
	}
	return objects
}

func encode(objects []object) ([]byte, error) {
	text := bytes.NewBufferString("# Printed by share-proxy manifests. Do not edit: run it again when the config changes.\n")
	for _, o := range objects {
		text.WriteString("---\n")
		start := text.Len()
		encoder := yaml.NewEncoder(text)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := encoder.Encode(o); err != nil {
			return nil, fmt.Errorf("write the %s %s: %w", o.Kind, o.Metadata.Name, err)
		}
		if err := checkApplicable(o.Metadata.Name, text.Bytes()[start:]); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}
