// Package preview works out what a node would offer under a config, without touching anything.
package preview

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Node is the inputs of a plan, other than the config.
type Node struct {
	Labels  map[string]string
	Devices []rename.Device
	// assumesLimits is set if a device is taken to have a driver that holds limits, without being described so.
	assumesLimits bool
}

// Result is the output of plan -o json.
type Result struct {
	status.Report
	// Changes and AffectedPods are null unless the plan was compared with a running proxy.
	Changes      []string      `json:"changes"`
	AffectedPods []AffectedPod `json:"affectedPods"`
	// Unmatched is set when a rule looks like a mistake on this node.
	Unmatched bool `json:"-"`
}

// AffectedPod is a running pod whose slots would no longer be on offer as they are.
type AffectedPod struct {
	Pod    string `json:"pod"`
	Device string `json:"device"`
	Effect string `json:"effect"`
}

// Plan applies cfg to a node.
func Plan(cfg *config.Config, node Node) Result {
	r := resultOf(cfg, core.LayOut(core.Inputs{Config: cfg, Labels: node.Labels, Devices: node.Devices}), nil, nil)
	r.Notes = append(r.Notes, killNotes(r.Devices)...)
	r.Notes = append(r.Notes, node.LimitNotes(cfg)...)
	r.Notes = append(r.Notes, givenLabelNotes(node.Labels)...)
	return r
}

func resultOf(cfg *config.Config, layout core.Layout, holds []replicas.Hold, claims map[string]pool.Claim) Result {
	plan := layout.Idle.WithHolds(holds)
	dra := pool.Pool{Catalog: pool.NewCatalog(layout.Published, pool.Plugin{Plan: plan, HoldsKnown: true}), Claims: claims}
	unmatched := describe.Unmatched(cfg.Rules, layout.Labels, layout.Devices)
	r := Result{Report: describe.Report(plan, dra), Unmatched: len(unmatched) > 0}
	r.Notes = append(r.Notes, slices.Concat(unmatched, describe.StallNotes(layout.Devices), describe.MemoryNotes(layout.Devices))...)
	r.AddProblems(layout.Problems...)
	return r
}

// Compare plans a running proxy's node anew, with its labels changed by those given.
func Compare(cfg *config.Config, running describe.State, labels map[string]string) Result {
	node := Node{Labels: maps.Clone(running.Labels)}
	for _, a := range running.Assignments {
		node.Devices = append(node.Devices, a.Device)
	}
	if node.Labels == nil && len(labels) > 0 {
		node.Labels = map[string]string{}
	}
	maps.Copy(node.Labels, labels)
	layout := core.LayOut(core.Inputs{
		Config:     cfg,
		Labels:     node.Labels,
		Devices:    node.Devices,
		Published:  pool.Published{Retired: running.Claimed},
		CannotKill: running.CannotKill,
	})
	r := resultOf(cfg, layout, running.Holds, running.Claims)
	r.Notes = append(r.Notes, givenLabelNotes(labels)...)
	now := replicas.New(running.Assignments).WithHolds(running.Holds)
	if err := core.CheckUnits(now, layout.Devices); err != nil {
		r.AddProblems("the running proxy would keep its old config: " + err.Error())
	}
	r.Changes = []string{}
	r.AffectedPods = []AffectedPod{}
	current := map[device.Ref]status.Device{}
	for _, d := range running.Report.Devices {
		current[device.Ref{Resource: d.Resource, ID: d.ID}] = d
	}
	for _, after := range r.Devices {
		before := current[device.Ref{Resource: after.Resource, ID: after.ID}]
		was := offers(before)
		is := offers(after)
		if was != is {
			r.Changes = append(r.Changes, fmt.Sprintf("%s: %s -> %s", after.ID, was, is))
			r.AffectedPods = append(r.AffectedPods, affected(before, after)...)
		}
	}
	return r
}

func offers(d status.Device) string {
	var each []string
	for _, o := range d.Offers {
		name := o.Name
		if o.Via == status.ViaDRA {
			name += " (DRA)"
		}
		if terms := o.Terms(); terms != "" {
			name += " (" + terms + ")"
		}
		switch o.Kind {
		case status.Retired:
		case string(device.Memory), string(device.Slices):
			each = append(each, fmt.Sprintf("%d x %d MiB as %s", o.Slots, o.UnitMiB, name))
		default:
			each = append(each, fmt.Sprintf("%d %s", o.Slots, name))
		}
	}
	if len(each) == 0 {
		return "nothing"
	}
	return strings.Join(each, " + ")
}

func affected(before, after status.Device) (pods []AffectedPod) {
	for _, o := range after.Offers {
		i := slices.IndexFunc(before.Offers, func(b status.Offer) bool { return b.Name == o.Name })
		if i < 0 {
			continue
		}
		effects := append(slotEffects(before.Offers[i], o), termEffects(before.Offers[i], o)...)
		if len(effects) == 0 {
			continue
		}
		for _, p := range o.Pods {
			pods = append(pods, AffectedPod{Pod: p.Name, Device: after.ID, Effect: strings.Join(effects, "; it ")})
		}
	}
	return pods
}

// slotEffects says what a change of an offer's slots does to its running pods. It gives at most one effect.
func slotEffects(before, o status.Offer) []string {
	var effect string
	switch {
	case o.Kind == status.Retired:
		effect = fmt.Sprintf("but a replacement cannot get this device as %s", o.Name)
	case o.Via != before.Via:
		effect = fmt.Sprintf("and %s takes no new pod on this node until it has ended", o.Name)
	case o.Used > o.Slots:
		effect = fmt.Sprintf("but the device is over its new count (%d of %d), so a replacement may have to wait", o.Used, o.Slots)
	case o.Kind != before.Kind:
		effect = fmt.Sprintf("and the device is offered in the new way (%s) once its pods have ended", o.Kind)
	case o.Slots > before.Slots:
		effect = fmt.Sprintf("and may get more neighbours (%d slots, from %d)", o.Slots, before.Slots)
	default:
		return nil
	}
	return []string{"keeps running, " + effect}
}

// Text lays the result out for a terminal.
func (r Result) Text() string {
	if r.Changes != nil && len(r.Changes) == 0 {
		return r.Report.Text() + "\nNo device would change its names, counts, limits, overuse or policy.\n"
	}
	var pods []string
	for _, p := range r.AffectedPods {
		pods = append(pods, fmt.Sprintf("%s on %s %s", p.Pod, p.Device, p.Effect))
	}
	return r.Report.Text() + status.Section("Changes", r.Changes) + status.Section("Affected pods", pods)
}
