package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/lib/strictyaml"
)

// Parse reads a config in YAML or JSON. Its error has a line for every mistake, with the place
// and the fix. In NVIDIA's format, a mistake that NVIDIA's plugin overlooks is only one of the Warnings.
func Parse(data []byte) (*Config, error) {
	if len(data) > strictyaml.MaxSize {
		return nil, errors.New("the config is larger than 1 MiB; check that this is the right file, or use wildcards to shorten it")
	}
	file, err := strictyaml.ParseFile(data)
	if errors.Is(err, strictyaml.ErrEmpty) {
		return nil, errors.New(`the config is empty; to pass every device through, write "version: v1"`)
	}
	if err != nil {
		return nil, err
	}
	c := &Config{Node: Node{Facts: true, Allocatable: true}}
	if isNVIDIAs(file) {
		c.readNVIDIA(file)
	} else if err := file.CheckSingle(); err != nil {
		return nil, err
	} else {
		c.readOwn(file.Root)
	}
	if err := file.Root.Err(); err != nil {
		return nil, err
	}
	c.Warnings = file.Root.Warnings()
	return c, nil
}

// nvidiaKeys are the top-level keys that only NVIDIA's format has.
var nvidiaKeys = []string{"sharing", "flags", "resources", "imex"}

// isNVIDIAs reports whether a file has one of NVIDIA's keys, and no sign of being meant for our format.
func isNVIDIAs(file strictyaml.File) bool {
	if hasRules(file.Root) || slices.ContainsFunc(file.Later, hasRules) {
		return false
	}
	for key := range file.Root.All() {
		if slices.ContainsFunc(nvidiaKeys, func(k string) bool { return strings.EqualFold(k, key) }) {
			return true
		}
	}
	return false
}

// hasRules also counts a list under a misspelt key, which would otherwise be dropped with only a warning.
func hasRules(root value) bool {
	for key, v := range root.All() {
		if key == "rules" || (v.IsList() && strictyaml.Resembles(key, "rules")) {
			return true
		}
	}
	return false
}

// homes tells where each key belongs, for one that is found elsewhere.
var homes = map[string]string{
	"version": "at the top",
	"rules":   "at the top",
	"node":    "at the top",

	"from":         "in a rule",
	"nodes":        "in a rule",
	"devices":      "in a rule",
	"deviceMemory": "in a rule",
	"offer":        "in a rule",
	"via":          "in a rule",

	"ids":     inDevices,
	"pci":     inDevices,
	"indexes": inDevices,
	"product": inDevices,

	"name":            inOffer,
	"replicas":        inOffer,
	"replicasLabel":   inOffer,
	"policy":          inOffer,
	"maxPerContainer": inOffer,
	"requireDistinct": inOffer,
	"memoryUnit":      inOffer,
	"replicaMemory":   inOffer,
	"env":             inOffer,
	"overuse":         inOffer,
	"memoryLimit":     inOffer,
	"memoryOverhead":  inOffer,

	"facts":        "under node",
	"allocatable":  "under node",
	"vramCounters": "under node",
}

const (
	inDevices = "under a rule's devices"
	inOffer   = "in an item of a rule's offer"
)

// chartKeys stand in or above the config section of our chart, and those of NVIDIA's plugin and GPU Operator.
var chartKeys = []string{"config", "devicePlugin", "map", "data", "name", "default"}

// readOwn reads share-proxy's own format, in which every mistake is an error.
func (c *Config) readOwn(root value) {
	if root.Has("kind") && root.Has("apiVersion") {
		root.Failf("this is a Kubernetes object; give the config itself, which in a ConfigMap is the text under data")
		return
	}
	if !root.Has("version") && !hasRules(root) && slices.ContainsFunc(chartKeys, root.Has) {
		root.Failf("these are a Helm chart's values; from share-proxy's chart, give the part under config; " +
			"the values of NVIDIA's Helm charts list or name config files, " +
			`so give the text of one such file, which has "version: v1" and sharing at its top, as the whole config`)
		return
	}
	var rules []placedRule
	mixed := func(v value) { v.Failf("NVIDIA's format cannot be mixed with rules; keep one of the two") }
	known := fields{
		"version": checkVersion,
		"rules": func(v value) {
			if v.IsNull() {
				v.Failf(`has no value; list the rules, or write "rules: []" to pass every device through`)
			}
			for _, item := range v.Items() {
				rules = append(rules, parseRule(item))
			}
		},
		"node":    func(v value) { v.Fields(homes, c.Node.fields(func(v value, to *bool) { *to = v.Bool() })) },
		"sharing": mixed,
	}
	if !root.Has("rules") { // the file may be NVIDIA's with its one key misspelt, so suggest those too
		for _, key := range nvidiaKeys {
			known[key] = mixed
		}
	}
	if !slices.ContainsFunc(nvidiaKeys, root.Has) {
		root.Require("version", `add "version: v1"`)
	}
	root.Fields(homes, known)
	checkRules(rules)
	for _, r := range rules {
		c.Rules = append(c.Rules, r.Rule)
	}
}

func checkVersion(v value) {
	if s, ok := v.Text(); ok && s != "v1" {
		v.Failf("%q is not a version that this release reads; write v1", s)
	}
}

// fields returns the keys of the node section, each of which is read into n by set.
func (n *Node) fields(set func(v value, to *bool)) fields {
	return fields{
		"facts":        func(v value) { set(v, &n.Facts) },
		"allocatable":  func(v value) { set(v, &n.Allocatable) },
		"vramCounters": func(v value) { set(v, &n.VRAMCounters) },
	}
}

type (
	value  = strictyaml.Value
	fields = strictyaml.Fields
)
