package config

import (
	"regexp"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
)

func parseOffer(at value) (o Offer) {
	at.Fields(homes, fields{
		"name":            func(v value) { o.Name = parseName(v) },
		"replicas":        func(v value) { o.Replicas = v.Int(1) },
		"replicasLabel":   func(v value) { o.ReplicasLabel = parseLabelKey(v) },
		"policy":          func(v value) { o.Packed = parseWord(v, "a policy", "least-used", "packed") == "packed" },
		"maxPerContainer": func(v value) { o.MaxPerContainer = v.Int(1) },
		"requireDistinct": func(v value) { o.RequireDistinct = v.Bool() },
		"memoryUnit":      func(v value) { o.MemoryUnitMiB = parseWholeMiB(v) },
		"replicaMemory":   func(v value) { o.ReplicaMemoryMiB = parseWholeMiB(v) },
		"env":             func(v value) { o.Env = parseEnv(v) },
		"overuse":         o.parseOveruse,
		"memoryLimit":     func(v value) { o.MemoryLimitPercent = parseLimit(v) },
		"memoryOverhead":  func(v value) { o.MemoryOverheadMiB = parseWholeMiB(v) },
	})
	switch {
	case at.Has("memoryUnit"):
		refuseBeside(at, "memoryUnit, which books units of one device", "replicas", "replicasLabel", "replicaMemory", "requireDistinct")
	case at.Has("replicaMemory"):
		refuseBeside(at, "replicaMemory, which gives each device as many replicas as fit", "replicas", "replicasLabel")
	default:
		// A mistake in replicas has been reported already, and leaves 0.
		whole := (o.Replicas == 1 || !at.Has("replicas")) && !at.Has("replicasLabel")
		if whole {
			o.checkWhole(at)
		}
		o.Replicas = max(o.Replicas, 1)
	}
	return o
}

func (o *Offer) parseOveruse(v value) {
	word := parseWord(v, "a way to deal with overuse", "report", "kill", "reclaim")
	o.KillOveruse = word == "kill"
	o.ReclaimOveruse = word == "reclaim"
}

// checkWhole refuses what only an offer that divides its devices can have.
func (o *Offer) checkWhole(at value) {
	const fix = "remove it, or give replicas, replicaMemory or memoryUnit"
	const noOveruse = `"overuse: %s" has no meaning for whole devices, since a pod may use all of one; ` + fix
	if o.KillOveruse {
		at.Failf(noOveruse, "kill")
	}
	if o.ReclaimOveruse {
		at.Failf(noOveruse, "reclaim")
	}
	if o.MemoryLimitPercent > 0 {
		at.Failf("memoryLimit has no meaning for whole devices or a vendor's own shares, since those book no part of a card; " + fix)
	}
}

func parseLabelKey(v value) string {
	key, ok := v.Text()
	if err := api.CheckLabel(key); ok && err != nil {
		v.Failf("%q is %v", key, err)
	}
	return key
}

func refuseBeside(offer value, other string, keys ...string) {
	for _, key := range keys {
		if offer.Has(key) {
			offer.Failf("%s has no meaning beside %s; remove it, or move it to an offer of its own", key, other)
		}
	}
}

func parseWholeMiB(v value) int64 {
	mib, whole := v.MiB()
	if mib > 0 && !whole {
		v.Failf("is not a whole number of MiB; use a binary suffix, as in 1Gi or 256Mi")
	}
	return mib
}

func parseName(v value) string {
	name, ok := v.Text()
	if !ok {
		return ""
	}
	// Any product's slug is as valid as this one, except for its length, which only a node can check.
	sample := strings.ReplaceAll(name, api.PlaceholderProduct, "model")
	if strings.ContainsAny(sample, "{}") {
		v.Failf("%q has an unknown placeholder; a name may use only %s", name, api.PlaceholderProduct)
	} else if err := api.CheckResource(sample); err != nil {
		v.Failf("%v", err)
	} else if strings.HasPrefix(name, api.VRAMCounter) {
		v.Failf("%q is kept for node.vramCounters; choose another name", name)
	}
	return name
}

var (
	envName     = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	placeholder = regexp.MustCompile(`\$?\{[A-Za-z_]\w*\}`)
)

func parseEnv(at value) map[string]string {
	env := map[string]string{}
	at.Entries(func(name string, v value) {
		switch {
		case !envName.MatchString(name):
			v.Failf("is not a variable name; use letters, digits and _")
		case strings.HasPrefix(name, api.EnvPrefix) || name == api.EnvVisibleDevices:
			v.Failf("is set by share-proxy or the vendor's plugin; choose another name")
		}
		if v.IsMap() {
			v.Failf(`is a map; put a value that starts with { in quotes, as in "%s"`, api.PlaceholderMemoryFraction)
			return
		}
		env[name] = v.Raw()
		if strings.ContainsRune(env[name], 0) {
			v.Failf("has a NUL character, which no variable can hold; remove it")
		}
		for _, p := range placeholder.FindAllString(env[name], -1) {
			if p[0] != '$' && p != api.PlaceholderMemoryMiB && p != api.PlaceholderMemoryFraction {
				v.Failf("%s is not a placeholder; use %s or %s", p, api.PlaceholderMemoryMiB, api.PlaceholderMemoryFraction)
			}
		}
	})
	return env
}
