package config

import (
	"errors"
	"slices"

	"github.com/share-proxy/share-proxy/internal/util/strictyaml"
)

// Parse reads a config in YAML or JSON. Its error has a line for every mistake, with the place
// and the fix.
func Parse(data []byte) (*Config, error) {
	if len(data) > strictyaml.MaxSize {
		return nil, errors.New("the config is larger than 1 MiB; check that this is the right file, or use wildcards to shorten it")
	}
	root, err := strictyaml.Parse(data)
	if errors.Is(err, strictyaml.ErrEmpty) {
		return nil, errors.New(`the config is empty; to pass every device through, write "version: v1"`)
	} else if err != nil {
		return nil, err
	}
	c := parseRoot(root)
	if err := root.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// homes tells where each key belongs, for one that is found elsewhere.
var homes = map[string]string{
	"version": "at the top", "rules": "at the top", "node": "at the top",
	"from": "in a rule", "nodes": "in a rule", "devices": "in a rule", "deviceMemory": "in a rule", "offer": "in a rule",
	"ids": inDevices, "pci": inDevices, "indexes": inDevices, "product": inDevices,
	"name": inOffer, "replicas": inOffer, "replicasLabel": inOffer, "policy": inOffer, "maxPerContainer": inOffer,
	"requireDistinct": inOffer, "memoryUnit": inOffer, "env": inOffer,
	"facts": "under node", "allocatable": "under node", "vramCounters": "under node",
}

const (
	inDevices = "under a rule's devices"
	inOffer   = "in an item of a rule's offer"
)

func parseRoot(root value) *Config {
	c := &Config{Node: Node{Facts: true, Allocatable: true}}
	if root.Has("kind") && root.Has("apiVersion") {
		root.Failf("this is a Kubernetes object; give the config itself, which in a ConfigMap is the text under data")
		return c
	}
	var rules []placedRule
	vendorKey := func(v value) { c.VendorKeys = append(c.VendorKeys, v.Path()) }
	known := fields{
		"version": func(v value) {
			if s, ok := v.Text(); ok && s != "v1" {
				v.Failf("%q is not a version that this release reads; write v1", s)
			}
		},
		"rules": func(v value) {
			if v.IsNull() {
				v.Failf(`has no value; list the rules, or write "rules: []" to pass every device through`)
			}
			for _, item := range v.Items() {
				rules = append(rules, parseRule(item))
			}
		},
		"node": func(v value) {
			v.Fields(homes, fields{
				"facts":        func(v value) { c.Node.Facts = v.Bool() },
				"allocatable":  func(v value) { c.Node.Allocatable = v.Bool() },
				"vramCounters": func(v value) { c.Node.VRAMCounters = v.Bool() },
			})
		},
	}
	if root.Has("rules") {
		known["sharing"] = func(v value) {
			v.Failf("NVIDIA's format cannot be mixed with rules; keep one of the two")
		}
	} else {
		known["sharing"] = func(v value) { rules = parseNVIDIA(v) }
		known["flags"], known["imex"] = vendorKey, vendorKey
		known["resources"] = func(v value) {
			if vendorKey(v); v.IsList() {
				v.Failf("misplaced key; a list of resources belongs under sharing.timeSlicing, so check the indentation")
			}
		}
	}
	// NVIDIA's format does without a version.
	if !slices.ContainsFunc([]string{"sharing", "flags", "resources", "imex"}, root.Has) {
		root.Require("version", `add "version: v1"`)
	}
	root.Fields(homes, known)
	checkRules(rules)
	for _, r := range rules {
		c.Rules = append(c.Rules, r.Rule)
	}
	return c
}

type (
	value  = strictyaml.Value
	fields = strictyaml.Fields
)
