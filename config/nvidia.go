package config

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/util/names"
)

// parseNVIDIA turns the sharing section of NVIDIA's own config into rules.
func parseNVIDIA(sharing value) (rules []placedRule) {
	sharing.Fields(nil, fields{
		"timeSlicing": func(v value) { rules = parseTimeSlicing(v) },
		"mps": func(v value) {
			v.Failf("MPS needs NVIDIA's control daemon, and its limits follow NVIDIA's own replica count; " +
				"keep this section in the vendor's config, whose replicas pass through, or use timeSlicing here")
		},
	})
	return rules
}

func parseTimeSlicing(at value) (rules []placedRule) {
	var renameByDefault, onlyOne bool
	var resources []value
	at.Fields(nil, fields{
		"renameByDefault":            func(v value) { renameByDefault = v.Bool() },
		"failRequestsGreaterThanOne": func(v value) { onlyOne = v.Bool() },
		"resources":                  func(v value) { resources = v.Items() },
	})
	at.Require("resources", "list what to share under it, and check the indentation")
	for _, item := range resources {
		var from string
		var offer Offer
		choices := []Devices{{}}
		before := item.Mistakes()
		item.Fields(nil, fields{
			"name":     func(v value) { from = parseNVIDIAName(v) },
			"rename":   func(v value) { offer.Name = parseNVIDIAName(v) },
			"replicas": func(v value) { offer.Replicas = v.Int(1) },
			"devices":  func(v value) { choices = parseNVIDIADevices(v) },
		})
		item.Require("name", `name the resource, as in "name: nvidia.com/gpu"`)
		item.Require("replicas", `give the count, as in "replicas: 4"`)
		if offer.Name == "" && renameByDefault && from != "" {
			offer.Name = from + ".shared"
			if err := names.CheckResource(offer.Name); err != nil {
				item.Failf("%v", err)
			}
		}
		if onlyOne {
			offer.MaxPerContainer = 1
		}
		for _, devices := range choices {
			rules = append(rules, placedRule{
				Rule: Rule{From: []string{from}, Devices: devices, Offers: []Offer{offer}},
				at:   item, offersAt: []value{item}, flawed: item.Mistakes() > before,
			})
		}
	}
	return rules
}

func parseNVIDIAName(v value) string {
	name, ok := v.Text()
	if !ok {
		return ""
	}
	if !strings.Contains(name, "/") {
		name = "nvidia.com/" + name
	}
	if err := names.CheckResource(name); err != nil {
		v.Failf("%v", err)
		return ""
	}
	return name
}

var migIndex = regexp.MustCompile(`^(0|[1-9]\d*):(0|[1-9]\d*)$`)

// parseNVIDIADevices reads "all", a count, or a list. A list may mix ways to name a device, and
// since the fields of Devices must all match, each way becomes a choice of its own.
func parseNVIDIADevices(v value) (choices []Devices) {
	if !v.IsList() {
		text, ok := v.Text()
		if n, err := strconv.Atoi(text); err == nil && n > 0 {
			return []Devices{{First: n}}
		}
		if ok && text != "all" {
			v.Failf("%q is not a choice of devices; write all, a count above 0, or a list such as [0, 1]", text)
		}
		return []Devices{{}}
	}
	var d Devices
	eachOf(v, func(item value) string {
		text, ok := item.Text()
		switch index, err := strconv.Atoi(text); {
		case err == nil && index >= 0:
			d.Indexes = append(d.Indexes, index)
		case migIndex.MatchString(text):
			d.MIGIndexes = append(d.MIGIndexes, text)
		case names.IsNVIDIA(text):
			d.IDs = append(d.IDs, text)
		case ok:
			item.Failf(`%q is not a device; write an index (0), a MIG index ("0:1") or a UUID`, text)
		}
		return text
	})
	for _, c := range []Devices{{IDs: d.IDs}, {Indexes: d.Indexes}, {MIGIndexes: d.MIGIndexes}} {
		if len(c.IDs)+len(c.Indexes)+len(c.MIGIndexes) > 0 {
			choices = append(choices, c)
		}
	}
	return choices
}
