package admission

import (
	"slices"
	"strings"

	"pgregory.net/rapid"

	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
)

// draStep is a [modelStep] for a node with both front ends.
type draStep struct {
	modelAction[*draNode]
	args modelArgs
	then func(*draNode)
}

// draBorrow takes one of the device plugin histories' actions.
func draBorrow(name string, weight int) modelAction[*draNode] {
	i := slices.IndexFunc(modelActions, func(a modelAction[*modelNode]) bool { return a.name == name })
	return modelAction[*draNode]{name, weight, func(n *draNode, a modelArgs) { modelActions[i].run(n.modelNode, a) }}
}

// draEdit is an action that changes the config. Edit gets a copy of the setting, and one of its rules.
func draEdit(name string, weight int, edit func(*modelSetting, *modelRule, modelArgs)) modelAction[*draNode] {
	return modelAction[*draNode]{name, weight, func(n *draNode, a modelArgs) {
		next := n.setting
		edit(&next, &next.rules[a.index%len(next.rules)], a)
		n.change(next)
		if a.lasts > 1 { // a scheduler that has not heard of the change yet
			n.place(a.wishes[0], true)
		}
	}}
}

var draActions = []modelAction[*draNode]{
	{"claim", 30, func(n *draNode, a modelArgs) { n.prepare(n.place(a.wishes[0], a.lasts > 0)) }},
	{"claim several", 14, func(n *draNode, a modelArgs) {
		for _, w := range a.wishes {
			n.prepare(n.place(w, false))
		}
	}},
	{"claim, and prepare late", 10, func(n *draNode, a modelArgs) { n.place(a.wishes[0], a.lasts > 0) }},
	{"force a claim", 8, func(n *draNode, a modelArgs) { n.force(a.index) }},
	{"end a claim", 36, func(n *draNode, a modelArgs) { n.end(n.pick(a.index), a.lasts == 3) }},
	{"kubelet retries", 8, func(n *draNode, _ modelArgs) { n.retry() }},
	draBorrow("admit", 22), draBorrow("pause in Allocate", 3), draBorrow("delete", 14), draBorrow("finish", 2),

	draBorrow("rule", 2), draBorrow("counts", 3), draBorrow("labels", 2), draBorrow("unit", 1), draBorrow("slice size", 2), draBorrow("undo", 2),
	draEdit("card size", 4, func(s *modelSetting, _ *modelRule, _ modelArgs) {
		for i := range s.rules {
			s.rules[i].gib = 3 - s.rules[i].gib
		}
	}),
	draEdit("rename", 2, func(_ *modelSetting, r *modelRule, a modelArgs) { r.rename(a.index % 4) }),
	draEdit("delete rule", 1, func(_ *modelSetting, r *modelRule, _ modelArgs) { r.cards = []string{"none"} }),
	draEdit("move rule", 4, func(_ *modelSetting, r *modelRule, _ modelArgs) { r.viaDRA = !r.viaDRA }),
	draEdit("move node", 3, func(s *modelSetting, _ *modelRule, a modelArgs) {
		for i := range s.rules {
			s.rules[i].viaDRA = a.vendor == modelNVIDIA
		}
	}),
	draEdit("move card", 4, func(s *modelSetting, to *modelRule, a modelArgs) {
		for i, r := range s.rules {
			s.rules[i].cards = append(slices.DeleteFunc(slices.Clone(r.cards), func(id string) bool { return id == a.card.id || id == "none" }), "none")
		}
		to.cards = append(to.cards, a.card.id)
	}),

	draBorrow("sick card", 5), draBorrow("lost card", 2), draBorrow("vendor error", 1), draBorrow("vendor restart", 4),
	draBorrow("repartition", 1), draBorrow("watch lags", 1), draBorrow("garble", 1),
	{"API down", 2, func(n *draNode, a modelArgs) { n.takeAPIDown(2 * a.lasts) }},
	{"kubelet restart", 3, (*draNode).restartKubelet},
	{modelProxyRestart, 3, (*draNode).restartProxy},
	{"reboot", 1, (*draNode).reboot},
	{"calm", 4, func(n *draNode, a modelArgs) { n.calm(a.index) }},
}

var draSteps = rapid.Custom(func(t *rapid.T) draStep {
	rush := func(*draNode) {}
	return draStep{
		modelDrawAction(t, draActions), modelDrawArgs(t, draDrawSetting),
		modelPick(t, "then", rush, rush, (*draNode).drain, (*draNode).catchUp),
	}
})

// draDrawSetting gives most rules to DRA. Most also get names of their own, since a name on both
// front ends is withheld from DRA.
func draDrawSetting(t *rapid.T) modelSetting {
	s := modelDrawSetting(t)
	for i := range s.rules {
		r := &s.rules[i]
		r.viaDRA = modelPick(t, "via", true, true, true, false, false)
		r.second = modelPick(t, "second", "", modelShared, modelSliced, modelSliced2)
		if modelPick(t, "undivided", true, false, false, false, false) {
			r.whole, r.shared, r.second, r.memory = modelWhole, "", "", ""
		}
		r.rename(modelPick(t, "names", 0, i+1, i+1))
	}
	return s
}

// rename gives the rule's names one of four endings.
func (r *modelRule) rename(ending int) {
	for _, name := range []*string{&r.whole, &r.shared, &r.second, &r.memory} {
		if stem, _, _ := strings.Cut(*name, "-"); stem != "" && stem != modelOwnName {
			*name = stem + []string{"", "-a", "-b", "-c"}[ending]
		}
	}
}

func (n *draNode) apply(s draStep) {
	n.notef("step %s", s.name)
	n.tally.add("step " + s.name)
	s.run(n, s.args)
	if n.faults[modelPause] == nil {
		s.then(n)
	}
	n.age()
}

const (
	draAPIDown     = "API down"
	draKubeletDown = "kubelet restart"
)

func (n *draNode) takeAPIDown(steps int) {
	n.fault(draAPIDown, steps, func() { n.cluster.SetDefects(fakedra.Defects{Down: true}) }, func() { n.cluster.SetDefects(fakedra.Defects{}) })
}

// restartKubelet ends with a kubelet that wipes the slices, and has every claim prepared again.
func (n *draNode) restartKubelet(a modelArgs) {
	n.fault(draKubeletDown, a.lasts, n.stopKubelet, func() {
		n.must(n.kubelet.Start())
		n.cluster.WipeSlices()
		n.drain()
		for _, c := range n.claims {
			c.prepared = false
		}
	})
}

// restartProxy stops or kills the proxy. While it is away the scheduler goes on, and a pod may
// vanish without a word to the driver. The next proxy may have another config, and no API server at first.
func (n *draNode) restartProxy(a modelArgs) {
	stop := n.stopProxy
	if a.index%2 == 0 {
		stop = n.killProxy
	}
	n.modelNode.drain()
	n.fault(modelProxyRestart, a.lasts, func() {
		stop()
		n.lose(n.pick(a.index))
		n.place(a.wishes[0], false)
		if next := n.setting; a.vendor == modelIntel {
			next.rules = a.setting.rules
			n.change(next)
		}
	}, func() {
		if a.index%5 == 0 {
			n.takeAPIDown(3)
		}
		n.startProxy(a.vendor == modelNVIDIA)
	})
}

// reboot fails the device plugin's pods. Those with claims stay bound, and must start again.
func (n *draNode) reboot(modelArgs) {
	n.endFaults()
	n.killProxy()
	n.drain()
	for name := range n.kubelet.State().Pods {
		n.must(n.kubelet.Delete(name))
	}
	n.stopKubelet()
	n.must(n.draKubelet.EmptyCDIDir())
	for _, c := range n.claims {
		c.rebooted, c.running, c.prepared = c.rebooted || c.running, false, false
	}
	n.must(n.kubelet.Start())
	n.cluster.WipeSlices()
	for _, v := range n.vendors {
		n.must(v.Restart())
	}
	n.startProxy(false)
}
