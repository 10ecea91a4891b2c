package rename

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/counts"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/wildcard"
)

// verdict is yes, no, or the reason why a condition cannot be judged.
type verdict struct {
	matches bool
	unknown error
}

var (
	yes = verdict{matches: true}
	no  = verdict{}
)

// noFacts is an error whose cause is that NVML has not described the device.
type noFacts struct{ error }

func judged(matches bool) verdict { return verdict{matches: matches} }

// and is no if either is: what is unknown cannot matter then.
func (v verdict) and(w verdict) verdict {
	if v == yes || w == no {
		return w
	}
	return v
}

// matchNode takes the verdict on the node's drivers, which stands in for [api.MemoryLimitLabel].
func matchNode(selector k8slabels.Selector, labels map[string]string, drivers verdict) verdict {
	if selector == nil {
		return yes
	}
	v := yes
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Key() == api.MemoryLimitLabel {
			v = v.and(matchLimitLabel(r, drivers))
		} else {
			v = v.and(matchLabel(r, labels))
		}
	}
	return v
}

func matchLabel(r k8slabels.Requirement, labels map[string]string) verdict {
	if labels == nil {
		return verdict{unknown: counts.ErrUnread}
	}
	value, set := labels[r.Key()]
	compares := r.Operator() == selection.GreaterThan || r.Operator() == selection.LessThan
	if _, err := strconv.ParseInt(value, 10, 64); set && compares && err != nil {
		return verdict{unknown: counts.BadLabel{Key: r.Key(), Value: value}}
	}
	return judged(r.Matches(k8slabels.Set(labels)))
}

// matchDevice judges d, which is at place rank among the devices of its resource.
func matchDevice(want config.Devices, d Device, rank int) verdict {
	f := d.Facts
	v := yes
	if want.First > 0 {
		v = judged(rank < want.First)
	}
	if want.IDs != nil {
		v = v.and(matchID(want.IDs, d))
	}
	if want.PCI != nil {
		v = v.and(matchPCI(want.PCI, d))
	}
	if want.Indexes != nil {
		v = v.and(fromNVML(d, "the index", f.Index != nil, func() bool { return slices.Contains(want.Indexes, *f.Index) }))
	}
	if want.MIGIndexes != nil {
		v = v.and(fromNVML(d, "the index", f.Index != nil, func() bool {
			return f.Parent != "" && slices.Contains(want.MIGIndexes, fmt.Sprintf("%d:%d", *f.Index, f.MIGIndex))
		}))
	}
	if want.Product != "" {
		v = v.and(fromNVML(d, "the product", f.Product != "", func() bool { return wildcard.Match(fold(want.Product), fold(f.Product)) }))
	}
	return v
}

func fold(product string) string { return strings.ReplaceAll(strings.ToLower(product), " ", "-") }

// fromNVML judges a fact that only NVIDIA's devices have. For any other its absence is a plain no.
func fromNVML(d Device, fact string, known bool, matches func() bool) verdict {
	switch {
	case known:
		return judged(matches())
	case d.isNVIDIA():
		return verdict{unknown: d.needsNVML(fact)}
	}
	return no
}

// needsNVML says why a fact of an NVIDIA device is unknown.
func (d Device) needsNVML(fact string) error {
	because := func(why string) error { return fmt.Errorf("%s is unknown, because %s", fact, why) }
	id, _, _ := strings.Cut(d.ID, device.Separator)
	switch {
	case id == "all":
		return because(`NVIDIA's plugin lists all the GPUs of WSL as one device, "all"; write the rule so that it does not need that`)
	case !device.IsNVIDIA(id):
		return because("NVML describes only GPUs that are listed by their UUID; write the rule so that it does not need that")
	case d.WhyNoFacts != "":
		return noFacts{error: because(d.WhyNoFacts)}
	case d.Facts.Index != nil:
		return because("NVML does not report it for this device")
	}
	return noFacts{error: because("NVML has not reported the device yet")}
}

func (d Device) isNVIDIA() bool {
	return strings.HasPrefix(d.Resource, "nvidia.com/") || device.IsNVIDIA(d.ID)
}

// parent returns the ID of a MIG device's card, if that is known.
func (d Device) parent() string {
	if old, ok := strings.CutPrefix(d.ID, "MIG-GPU-"); ok { // MIG-GPU-<uuid>/<gi>/<ci>
		uuid, _, _ := strings.Cut(old, "/")
		return "GPU-" + uuid
	}
	return d.Facts.Parent
}

func (d Device) lacksParent() bool { return strings.HasPrefix(d.ID, "MIG-") && d.parent() == "" }

// aliases returns the IDs by which a rule can choose d: its own, and its card's.
func (d Device) aliases() []string {
	ids := []string{d.ID}
	if uuid, ok := device.NVIDIAReplica(d.ID); ok {
		ids = append(ids, uuid)
	}
	if parent := d.parent(); parent != "" {
		ids = append(ids, parent)
	}
	return ids
}

func matchID(patterns []string, d Device) verdict {
	switch {
	case slices.ContainsFunc(d.aliases(), func(id string) bool { return wildcard.MatchAny(patterns, id) }):
		return yes
	case d.lacksParent() && slices.ContainsFunc(patterns, mayNameCard):
		return verdict{unknown: d.needsNVML("a MIG device's card")}
	}
	return no
}

func mayNameCard(pattern string) bool {
	const prefix = "GPU-"
	head, _, wild := strings.Cut(pattern, "*")
	return strings.HasPrefix(head, prefix) || wild && strings.HasPrefix(prefix, head)
}
