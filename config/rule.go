package config

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
)

// placedRule remembers where a rule and its offers stand, for the checks that compare them.
type placedRule struct {
	Rule
	at       value
	offersAt []value
	// flawed is set when the rule has a mistake of its own, which comparisons would only echo.
	flawed bool
}

func parseRule(at value) placedRule {
	r := placedRule{at: at}
	before := at.Mistakes()
	var dra bool
	at.Fields(homes, fields{
		"from":         func(v value) { r.From = eachOf(v, parseFrom) },
		"nodes":        func(v value) { r.Nodes = parseSelector(v) },
		"devices":      func(v value) { r.Devices = parseDevices(v) },
		"deviceMemory": func(v value) { r.DeviceMemoryMiB, _ = v.MiB() },
		"via":          func(v value) { dra = parseWord(v, "a way to offer devices", "device-plugin", "dra") == "dra" },
		"offer": func(v value) {
			if v.IsNull() {
				v.Failf(`has no value; list the offers, or write "offer: []" to hide the devices`)
				return
			}
			r.offersAt = v.Items()
			for _, item := range r.offersAt {
				r.Offers = append(r.Offers, parseOffer(item))
			}
		},
	})
	for i := range r.Offers {
		r.Offers[i].DRA = dra
		r.checkLimit(r.Offers[i], r.offersAt[i])
		r.checkOverhead(r.Offers[i], r.offersAt[i])
	}
	at.Require("from", `name the vendor's resource, as in "from: nvidia.com/gpu"`)
	at.Require("offer", `list the offers, or write "offer: []" to hide the devices`)
	r.flawed = at.Mistakes() > before
	return r
}

// eachOf reads a list that must not be empty, since that would match nothing.
func eachOf[T any](v value, parse func(value) T) (list []T) {
	for _, item := range v.Items() {
		list = append(list, parse(item))
	}
	if len(list) == 0 {
		v.Failf("is empty, so it would match nothing; add an item or remove the key")
	}
	return list
}

// parseWord reads one of a few words. What says what they are, as in "a policy".
func parseWord(v value, what string, words ...string) string {
	word, ok := v.Text()
	if ok && !slices.Contains(words, word) {
		v.Failf("%q is not %s; write %s", word, what, strings.Join(words, " or "))
	}
	return word
}

func parseFrom(v value) string {
	pattern, ok := v.Text()
	if !ok {
		return ""
	}
	if !strings.Contains(pattern, "*") {
		if err := api.CheckResource(pattern); err != nil {
			v.Failf("%v", err)
		}
	} else if !fromPattern.MatchString(pattern) {
		v.Failf("%q cannot match a resource name; use only letters, digits and - _ . / *", pattern)
	}
	return pattern
}

var fromPattern = regexp.MustCompile(`^[\w./*-]+$`)

func parseSelector(v value) labels.Selector {
	if v.IsMap() {
		v.Failf(`is a map; write one line as for kubectl -l, such as "pool=ci" or "pool in (a, b)"`)
		return nil
	}
	text, ok := v.Text()
	if !ok {
		return nil
	}
	selector, err := labels.Parse(text)
	if err != nil {
		v.Failf(`%q is not a selector (%.200s); write it as for kubectl -l, such as "pool in (a, b)"`, text, err)
	}
	return selector
}

func parseDevices(at value) (d Devices) {
	keys := at.Fields(homes, fields{
		"ids":     func(v value) { d.IDs = eachOf(v, parseID) },
		"pci":     func(v value) { d.PCI = eachOf(v, parsePCI) },
		"indexes": func(v value) { d.Indexes = eachOf(v, func(v value) int { return v.Int(0) }) },
		"product": func(v value) { d.Product, _ = v.Text() },
	})
	if keys == 0 && at.IsMap() {
		at.Failf("is empty; give ids, pci, indexes or product, or remove the key to match every device")
	}
	return d
}

func parseID(v value) string {
	id, _ := v.Text()
	if strings.ContainsAny(id, ", ") {
		v.Failf(`%q looks like several IDs; write a list, as in ["GPU-a*", "GPU-b*"]`, id)
	}
	return id
}

func parsePCI(v value) string {
	text, ok := v.Text()
	if address, valid := device.PCIAddress(text); valid {
		return address
	}
	model, valid := device.PCIModel(text)
	if ok && !valid {
		v.Failf(`%q is neither a PCI model nor an address; write "8086:56a0" or "0000:03:00.0", as lspci -Dnn shows`, text)
	}
	return model
}
