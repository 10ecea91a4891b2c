package nodeagent

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// tags is what the Node should say about the hardware.
type tags struct {
	labels, annotations map[string]string
	// figures are the annotations of free and used memory, which change all the time.
	figures  map[string]string
	counters map[string]int64
	// keepFacts and keepCounters spare keys that look stale, because the cards are not all known.
	keepFacts, keepCounters bool
}

func wantedTags(settings config.Node, inventory facts.Inventory, sharing bool) tags {
	t := tags{
		labels:       map[string]string{},
		annotations:  map[string]string{},
		figures:      map[string]string{},
		counters:     map[string]int64{},
		keepFacts:    inventory.Partial && settings.Facts,
		keepCounters: inventory.Partial && settings.VRAMCounters,
	}
	if settings.Facts {
		t.labels[api.SharingLabel] = strconv.FormatBool(sharing)
		t.describe(inventory.Cards)
	}
	for _, card := range inventory.Cards {
		if settings.VRAMCounters && card.Memory != nil {
			t.counters[api.DeviceCounterPrefix+strconv.Itoa(card.Index)] = card.Memory.Total
			t.counters[api.VRAMCounter] += card.Memory.Total
		}
	}
	return t
}

func (t *tags) describe(cards []facts.Card) {
	setMemory := func(prefix string, m facts.Memory) {
		t.annotations[prefix+"total"] = strconv.FormatInt(m.Total, 10)
		t.figures[prefix+"free"] = strconv.FormatInt(m.Free, 10)
		t.figures[prefix+"used"] = strconv.FormatInt(m.Used, 10)
	}
	var sum facts.Memory
	models := map[string]int{}
	for _, card := range cards {
		prefix := fmt.Sprintf("%s%d.", api.DeviceAnnotationPrefix, card.Index)
		for key, value := range map[string]string{"name": card.Name, "uuid": card.UUID} {
			if value != "" {
				t.annotations[prefix+key] = strings.ToValidUTF8(value, "?")
			}
		}
		if slug := api.Slug(card.Name); slug != "" {
			const room = 63 - len("product.")
			models[api.ProductLabelPrefix+strings.TrimRight(slug[:min(len(slug), room)], "-")]++
		}
		if m := card.Memory; m != nil {
			setMemory(prefix+"memory.", *m)
			sum = facts.Memory{Total: sum.Total + m.Total, Free: sum.Free + m.Free, Used: sum.Used + m.Used}
		}
	}
	for key, n := range models {
		t.labels[key] = strconv.Itoa(n)
	}
	if sum.Total > 0 {
		setMemory(api.SumAnnotationPrefix, sum)
	}
}

// sameHardware reports whether t and u differ only in their figures.
func (t tags) sameHardware(u tags) bool {
	return maps.Equal(t.labels, u.labels) && maps.Equal(t.annotations, u.annotations) && maps.Equal(t.counters, u.counters)
}

// patchFor brings the Node in line. Figures that it has already are renewed only if figures is set.
func (t tags) patchFor(node *corev1.Node, figures bool) (p patch) {
	annotations := maps.Clone(t.annotations)
	for key, value := range t.figures {
		if old, ok := node.Annotations[key]; ok && !figures {
			value = old
		}
		annotations[key] = value
	}
	p.Metadata.Labels = diff(node.Labels, t.labels, func(key string) bool {
		return !t.keepFacts && (key == api.SharingLabel || strings.HasPrefix(key, api.ProductLabelPrefix))
	})
	p.Metadata.Annotations = diff(node.Annotations, annotations, func(key string) bool {
		return !t.keepFacts && (strings.HasPrefix(key, api.DeviceAnnotationPrefix) || strings.HasPrefix(key, api.SumAnnotationPrefix))
	})
	p.Status.Capacity = t.counterChanges(node.Status.Capacity)
	p.Status.Allocatable = t.counterChanges(node.Status.Allocatable)
	return p
}

func (t tags) counterChanges(have corev1.ResourceList) (c changes) {
	for name, mib := range t.counters {
		c.setCount(have, name, mib)
	}
	for key := range have {
		name := string(key)
		isCounter := name == api.VRAMCounter || strings.HasPrefix(name, api.DeviceCounterPrefix)
		if _, wanted := t.counters[name]; isCounter && !wanted && !t.keepCounters {
			c.set(name, nil)
		}
	}
	return c
}
