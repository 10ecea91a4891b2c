package config

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/strictyaml"
)

// slicedResource is an item of sharing.timeSlicing.resources.
type slicedResource struct {
	at    value
	from  string
	offer Offer
	// choices are the ways in which it names its devices. None stands for all devices.
	choices []Devices
}

// rules turns the resources of NVIDIA's time-slicing into rules.
func (s *sharing) rules() (rules []Rule) {
	if s.resources == nil {
		return nil
	}
	var resources []slicedResource
	for _, item := range s.resources.Items() {
		resources = append(resources, s.parseResource(item))
	}
	for _, r := range joinRepeats(resources) {
		if r.choices == nil {
			r.choices = []Devices{{}}
		}
		for _, devices := range r.choices {
			rules = append(rules, Rule{From: []string{r.from}, Devices: devices, Offers: []Offer{r.offer}})
		}
	}
	return rules
}

func (s *sharing) parseResource(at value) slicedResource {
	r := slicedResource{at: at}
	strictyaml.Lenient{
		Homes: nvidiaHomes,
		Required: map[string]string{
			"name":     `name the resource, as in "name: nvidia.com/gpu"`,
			"replicas": `give the count, as in "replicas: 4"`,
		},
		Known: fields{
			"name":     func(v value) { r.from = parseNVIDIAName(v) },
			"rename":   func(v value) { r.offer.Name = parseNVIDIAName(v) },
			"replicas": func(v value) { r.offer.Replicas = parseNVIDIAReplicas(v) },
			"devices":  func(v value) { r.choices = parseNVIDIADevices(v) },
		},
	}.Read(at)
	if !at.Has("name") { // no mistake is recorded if there is a rename, which resembles it
		at.Warnf(`has no effect without a name; add one, as in "name: nvidia.com/gpu"`)
	}
	if r.offer.Name == "" && s.renameByDefault && r.from != "" {
		r.offer.Name = r.from + ".shared"
		if err := api.CheckResource(r.offer.Name); err != nil {
			at.Failf("%v", err)
		}
	}
	if s.onlyOne {
		r.offer.MaxPerContainer = 1
	}
	return r
}

// joinRepeats folds an item into an earlier one that has all the devices of the same resource.
// NVIDIA's plugin applies both, and since their replicas have the same IDs, the larger count remains.
// As in checkRules, only the first maxCompared such items are compared; after those, the earlier item wins.
func joinRepeats(resources []slicedResource) (joined []slicedResource) {
	var catchAlls []int // into joined
	for _, r := range resources {
		if i := slices.IndexFunc(catchAlls, func(i int) bool { return joined[i].from == r.from }); i >= 0 {
			first := &joined[catchAlls[i]]
			first.offer.Replicas = max(first.offer.Replicas, r.offer.Replicas)
			r.at.Warnf("lists %s again after %s, which takes all its devices, so it has no effect except that the larger count, %d, "+
				"applies; keep one of the two, or give the earlier one devices", r.from, first.at.Path(), first.offer.Replicas)
			continue
		}
		if r.choices == nil && len(catchAlls) < maxCompared {
			catchAlls = append(catchAlls, len(joined))
		}
		joined = append(joined, r)
	}
	return joined
}

func parseNVIDIAName(v value) string {
	name, ok := v.Text()
	if !ok {
		return ""
	}
	if !strings.Contains(name, "/") {
		name = "nvidia.com/" + name
	}
	if err := api.CheckResource(name); err != nil {
		v.Failf("%v", err)
		return ""
	}
	return name
}

func parseNVIDIAReplicas(v value) int {
	if n, ok := v.LenientInt(); ok && n >= 1 && n <= math.MaxInt32 {
		return n
	}
	return v.Int(1) // records the mistake
}

// parseNVIDIADevices reads "all", a count, or a list.
func parseNVIDIADevices(v value) []Devices {
	if v.IsList() {
		return parseNVIDIADeviceList(v)
	}
	if n, ok := v.LenientInt(); ok && n > 0 {
		return []Devices{{First: n}}
	}
	if text, ok := v.Text(); ok && text != "all" {
		v.Failf("%q is not a choice of devices; write all, a count above 0, or a list such as [0, 1]", text)
	}
	return nil
}

// migIndex captures the two numbers without leading zeros.
var migIndex = regexp.MustCompile(`^0*(\d+):0*(\d+)$`)

// parseNVIDIADeviceList reads a list that may mix ways to name a device. Since the fields of Devices
// must all match, each way becomes a choice of its own.
func parseNVIDIADeviceList(list value) (choices []Devices) {
	var d Devices
	for _, item := range list.Items() {
		if item.IsNull() {
			item.Warnf("is empty, and has no effect; name a device or remove the item")
			continue
		}
		if index, ok := item.LenientInt(); ok && index >= 0 {
			d.Indexes = append(d.Indexes, index)
			continue
		}
		text, ok := item.Text()
		switch {
		case migIndex.MatchString(text):
			d.MIGIndexes = append(d.MIGIndexes, migIndex.ReplaceAllString(text, "$1:$2"))
		case device.IsNVIDIA(text):
			d.IDs = append(d.IDs, text)
		case ok:
			item.Failf(`%q is not a device; write an index (0), a MIG index ("0:1") or a UUID`, text)
		}
	}
	for _, c := range []Devices{{IDs: d.IDs}, {Indexes: d.Indexes}, {MIGIndexes: d.MIGIndexes}} {
		if len(c.IDs)+len(c.Indexes)+len(c.MIGIndexes) > 0 {
			choices = append(choices, c)
		}
	}
	if choices == nil {
		list.Warnf(`names no device, so it has no effect and all devices are shared; list some, or write "devices: all"`)
	}
	return choices
}
