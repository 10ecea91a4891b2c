package admission

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/pkg/replicas"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

// modelHold is an ID of a live pod, as the kubelet and the pod's reply show it.
type modelHold struct {
	name, id, card string
	kind           modelKind
	unitGiB        int
	hardware       string
}

func (h modelHold) String() string { return h.name + "=" + h.id }

// sameSlot reports whether two holds differ at most in the size of their slice.
func (h modelHold) sameSlot(other modelHold) bool {
	if h.kind == modelSlice {
		other.unitGiB = h.unitGiB
	}
	return h == other
}

// modelAtLargest returns the grant, with each slice at the largest size that a container of the pod has got for it.
func modelAtLargest(grant, earlier []modelHold) []modelHold {
	merged := slices.Clone(grant)
	for i, h := range grant {
		if j := slices.IndexFunc(earlier, h.sameSlot); j >= 0 {
			merged[i].unitGiB = max(h.unitGiB, earlier[j].unitGiB)
		}
	}
	return merged
}

func modelHoldsOf(pods map[string]modelPod) (holds []modelHold) {
	for _, pod := range pods {
		holds = append(holds, pod.holds...)
	}
	return holds
}

func modelHoldsOn(card string, holds []modelHold) []modelHold {
	return slices.DeleteFunc(slices.Clone(holds), func(h modelHold) bool { return h.card != card })
}

// modelHoldsBeside returns the holds on any ID of c's card.
func modelHoldsBeside(c modelCard, holds []modelHold) []modelHold {
	return slices.DeleteFunc(slices.Clone(holds), func(h modelHold) bool { return h.hardware != c.hardware() })
}

// modelSlicedGiB adds up the slices among the holds.
func modelSlicedGiB(holds []modelHold) (gib int) {
	for _, h := range holds {
		if h.kind == modelSlice {
			gib += h.unitGiB
		}
	}
	return gib
}

// tolerates reports whether a slot of the offer may be on c beside h.
func (o modelOffer) tolerates(c modelCard, h modelHold) bool {
	otherShare := h.kind == modelShare && h.card != c.id
	return o.kind == modelReplica && (h.kind == modelReplica || otherShare) ||
		o.kind == modelShare && otherShare ||
		o.kind == modelSlice && h.kind == modelSlice ||
		o.kind == modelUnit && h.name == o.name && h.unitGiB == o.unitGiB
}

// judge returns a new pod's holds. Each container's grant must be right under one of the settings
// that were in force during the admission.
func (m *modelNode) judge(spec fakekubelet.Pod, pod fakekubelet.Admitted, others []modelHold, window modelWindow) (holds []modelHold, _ error) {
	for i, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for name, ids := range c.IDs {
			if name == neighbourName {
				continue
			}
			grant, cards, err := m.readGrant(name, ids, c.Replies[name])
			// An init container's IDs pass on to later containers, and count once.
			merged := modelAtLargest(grant, holds)
			holds = slices.DeleteFunc(holds, func(h modelHold) bool { return slices.ContainsFunc(grant, h.sameSlot) })
			beside := slices.Concat(others, holds)
			holds = append(holds, merged...)
			if err == nil && slices.ContainsFunc(cards, func(c modelCard) bool { return c.id == window.removed }) {
				err = errors.New("the proxy had been told that this device no longer exists")
			}
			if err == nil && slices.ContainsFunc(others, func(h modelHold) bool { return h.name == name && slices.Contains(ids, h.id) }) {
				err = errors.New("another pod has the same ID")
			}
			if err == nil {
				var errs []error
				if !slices.ContainsFunc(window.settings, func(s modelSetting) bool {
					errs = append(errs, s.forbids(grant, cards, beside))
					return errs[len(errs)-1] == nil
				}) {
					err = errors.Join(errs...)
				}
			}
			if err != nil {
				return holds, fmt.Errorf("%s got %v: %w", spec.Name, grant, err)
			}
			for event, happened := range map[string]bool{
				string(grant[0].kind):       true,
				"to an init container":      i < len(spec.InitContainers) && !spec.InitContainers[i].Sidecar,
				"to a sidecar":              i < len(spec.InitContainers) && spec.InitContainers[i].Sidecar,
				"with a NUMA hint":          spec.NUMA != nil,
				"across a change of config": len(window.settings) > 1,
				"across vendor resources":   cards[0].resource != cards[len(cards)-1].resource,
				"beside an old name":        slices.ContainsFunc(modelHoldsOn(cards[0].id, beside), func(h modelHold) bool { return h.name != name }),
				"packed":                    modelIsPacked(ids[0]),
				"packed, beside units from before that policy": modelIsPacked(ids[0]) &&
					slices.ContainsFunc(modelHoldsOn(cards[0].id, beside), func(h modelHold) bool { return !modelIsPacked(h.id) }),
				"beside packed units, after that policy": !modelIsPacked(ids[0]) &&
					slices.ContainsFunc(modelHoldsOn(cards[0].id, beside), func(h modelHold) bool { return modelIsPacked(h.id) }),
				"away from its init container's card": slices.ContainsFunc(beside, func(h modelHold) bool {
					return h.name == name && slices.Contains(ids, h.id)
				}),
				"beside a slice of another size": grant[0].kind == modelSlice &&
					slices.ContainsFunc(modelHoldsOn(cards[0].id, beside), func(h modelHold) bool { return h.unitGiB != grant[0].unitGiB }),
			} {
				if happened {
					m.tally.add("granted " + event)
				}
			}
		}
	}
	return holds, nil
}

// readGrant says what a container's IDs stand for, and checks that its reply gives just those cards.
func (m *modelNode) readGrant(name string, ids []string, reply *pluginapi.ContainerAllocateResponse) (grant []modelHold, cards []modelCard, _ error) {
	mib, _ := strconv.Atoi(reply.Envs["SHARE_PROXY_MEMORY_MIB"])
	sliceMiB, _ := strconv.Atoi(reply.Envs["SHARE_PROXY_SLICE_MIB"])
	for _, id := range ids {
		c, ok := m.cardBehind(id, reply)
		if !ok {
			return nil, nil, fmt.Errorf("%q is on no card", id)
		}
		h := modelHold{name: name, id: id, card: c.id, kind: modelReplica, hardware: c.hardware()}
		switch {
		case id == c.id && c.shareOf != "" && !strings.Contains(reply.Envs["SHARE_PROXY_WHOLE_CARDS"], id):
			h.kind = modelShare
		case id == c.id:
			h.kind = modelExclusive
		case sliceMiB > 0:
			h.kind, h.unitGiB = modelSlice, sliceMiB>>10
		case mib > 0:
			h.kind, h.unitGiB = modelUnit, mib/len(ids)>>10
		}
		if grant = append(grant, h); len(modelHoldsOn(c.id, grant)) == 1 {
			cards = append(cards, c)
		}
	}
	return grant, cards, m.wrongCards(cards, reply.Envs, modelDeviceNodes(reply))
}

// wrongCards says how a container's variables and device nodes fail to give it just these cards.
func (m *modelNode) wrongCards(cards []modelCard, env map[string]string, nodes []string) error {
	var want []string
	for _, c := range cards {
		if c.vendor == modelNVIDIA {
			want = append(want, c.id)
		} else {
			want = append(want, m.vendors[c.vendor].DeviceNode(c.id))
		}
	}
	got := strings.FieldsFunc(env[fakevendor.VisibleDevices], func(r rune) bool { return r == ',' })
	for _, path := range nodes {
		if strings.Contains(path, "render") {
			got = append(got, path)
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		return fmt.Errorf("its reply gives %v, not %v", got, want)
	}
	return nil
}

// forbids says why one container may not have a grant beside the other holds.
func (s modelSetting) forbids(grant []modelHold, cards []modelCard, others []modelHold) error {
	if grant[0].kind == modelUnit && len(cards) > 1 {
		return errors.New("its memory comes from several cards")
	}
	if modelIsStrict(grant[0].name) && (len(grant) > modelStrictMax || modelCountCards(cards) < len(grant)) {
		return errors.New("that is against maxPerContainer or requireDistinct")
	}
	for _, c := range cards {
		own, beside, offers := modelHoldsOn(c.id, grant), modelHoldsBeside(c, others), s.offers(c)
		i := slices.IndexFunc(offers, func(o modelOffer) bool {
			return !o.viaDRA && !slices.ContainsFunc(own, func(h modelHold) bool { return h.name != o.name || h.kind != o.kind || h.unitGiB != o.unitGiB })
		})
		switch {
		case i < 0:
			return fmt.Errorf("%s is not offered that way, but as %v", c.id, offers)
		case slices.ContainsFunc(beside, func(h modelHold) bool { return !offers[i].tolerates(c, h) }):
			return fmt.Errorf("%s is double-booked with %v", c.id, beside)
		case offers[i].kind == modelSlice && modelSlicedGiB(own)+modelSlicedGiB(beside) > offers[i].cardGiB:
			return fmt.Errorf("%s is past its %d GiB, with %v", c.id, offers[i].cardGiB, beside)
		case offers[i].kind != modelShare && offers[i].kind != modelSlice && len(own)+len(beside) > offers[i].slots:
			return fmt.Errorf("%s is past its limit of %d, with %v", c.id, offers[i].slots, beside)
		}
	}
	return nil
}

func modelCountCards(cards []modelCard) int {
	distinct := map[string]bool{}
	for _, c := range cards {
		distinct[c.hardware()] = true
	}
	return len(distinct)
}

// check has the invariants that hold at every moment.
func (m *modelNode) check() error {
	for _, v := range m.kubelet.Violations() {
		m.must(v)
	}
	p := m.proxy.Load()
	if p == nil {
		return m.err()
	}
	// A proxy answers for its own grants from the first moment, and for those of the pods that came
	// before it once it has read the holds. It may learn late of a pod that straddled its start.
	knew := p.Snapshot().HoldsKnown
	pods, s := m.livePods()
	maps.DeleteFunc(pods, func(_ string, pod modelPod) bool { return pod.proxy != p && (!knew || pod.proxies == m.proxies) })
	for _, pod := range pods {
		for _, h := range pod.holds {
			r := s.Resources[h.name]
			if r.Lists > m.listsAtStop[h.name] && !pod.straddled && !slices.Contains(r.Healthy, h.id) && !slices.Contains(r.Unhealthy, h.id) {
				m.must(fmt.Errorf("%v is held, but has left the kubelet's list", h))
			}
		}
	}
	m.addPodInAdmission(pods, s, p)
	// A forgotten hold is a double booking that only waits for the right pod.
	usage, after := p.Snapshot().Plan.Occupancy(), m.kubelet.State()
	for name, pod := range pods {
		for _, h := range pod.holds {
			isKnown := func(known replicas.Hold) bool { return known.Name == h.name && known.ID == h.id }
			// The kubelet does not show the card of a packed ID during its admission, so any will do.
			i := slices.IndexFunc(usage, func(u replicas.Occupancy) bool {
				return u.ID == h.card || h.card == "" && slices.ContainsFunc(u.Holds, isKnown)
			})
			if after.Pods[name].UID == "" || i < 0 && pod.proxy != p { // dead, or on a card that this proxy has not seen
				continue
			}
			if i < 0 || !slices.ContainsFunc(usage[i].Holds, isKnown) {
				m.must(fmt.Errorf("%s holds %v, but the proxy takes it for free", name, h))
			}
		}
	}
	return m.err()
}

// addPodInAdmission adds the pod that the kubelet is admitting, with the IDs that p has given it so far.
func (m *modelNode) addPodInAdmission(pods map[string]modelPod, s fakekubelet.State, p *Proxy) {
	m.state.Lock()
	defer m.state.Unlock()
	if _, admitted := pods[m.window.pod]; admitted || m.window.proxy != p {
		return
	}
	pod := modelPod{proxy: p}
	for _, container := range s.Pods[m.window.pod].Containers {
		for name, ids := range container.IDs {
			for _, id := range ids {
				if c, ok := modelCardOf(id); ok || modelIsPacked(id) {
					pod.holds = append(pod.holds, modelHold{name: name, id: id, card: c.id})
				}
			}
		}
	}
	pods[m.window.pod] = pod
}
