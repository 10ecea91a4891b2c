package search

import (
	"fmt"
	"slices"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"
)

const (
	// budget is the most CPU time that refusing an admitted request may take on one node.
	budget = time.Second
	// The table stops at these figures, even where more would be within the budget.
	mostDevices  = 16
	mostRequests = 8

	measured = "nvidia.com/measured"

	// nic is another driver's device.
	nic       = "example.com/nic"
	nicDriver = "nic.example.com"
	nics      = 10
)

var nicClass = &resourceapi.DeviceClass{
	Spec: resourceapi.DeviceClassSpec{Selectors: selecting(fmt.Sprintf("device.driver == %q", nicDriver))},
}

// BenchmarkTable measures the rows of searchTable in internal/cluster/manifests, and prints them. It takes
// about five minutes of CPU time. A figure whose search is close to the budget may differ by one from run to run.
// A competing offer leaves two devices of each card to the other, so its last row is measured at 510.
func BenchmarkTable(b *testing.B) {
	for _, row := range []struct {
		kind           string
		own, allOffers int
	}{
		{kind: "wholeCards", own: 1, allOffers: 2},
		{kind: "wholeCards", own: 1, allOffers: 6},
		{kind: "wholeCards", own: 1, allOffers: 16},
		{kind: "wholeCards", own: 1, allOffers: 32},
		{kind: "wholeCards", own: 1, allOffers: 64},
		{kind: "wholeCards", own: 1, allOffers: 128},
		{kind: "wholeCards", own: 1, allOffers: 512},
		{kind: "sharedCards", own: 1, allOffers: 32},
		{kind: "sharedCards", own: 1, allOffers: 128},
		{kind: "sharedCards", own: 1, allOffers: 512},
		{kind: "replicas", own: 4, allOffers: 8},
		{kind: "replicas", own: 16, allOffers: 20},
		{kind: "replicas", own: 48, allOffers: 52},
		{kind: "replicas", own: 128, allOffers: 128},
		{kind: "replicas", own: 512, allOffers: 512},
		{kind: "competingReplicas", own: 2, allOffers: 8},
		{kind: "competingReplicas", own: 3, allOffers: 16},
		{kind: "competingReplicas", own: 4, allOffers: 16},
		{kind: "competingReplicas", own: 8, allOffers: 32},
		{kind: "competingReplicas", own: 4, allOffers: 128},
		{kind: "competingReplicas", own: 20, allOffers: 64},
		{kind: "competingReplicas", own: 20, allOffers: 512},
		{kind: "competingReplicas", own: 126, allOffers: 128},
		{kind: "competingReplicas", own: 254, allOffers: 256},
		{kind: "competingReplicas", own: 510, allOffers: 512},
	} {
		b.Run(fmt.Sprintf("%s,%d,%d", row.kind, row.own, row.allOffers), func(b *testing.B) {
			g := generate(b, configOf(b, offersOf(row.kind, row.own, row.allOffers)), manifestsOptions)
			for b.Loop() {
				b.Logf("most: %v, tries: %d", g.measureMost(), g.measureTries())
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// offersOf returns the measured offer, and others that bring a card to allOffers devices.
func offersOf(kind string, own, allOffers int) string {
	offers := fmt.Sprintf("{name: %s, replicas: %d}", measured, own)
	if kind == "sharedCards" {
		offers = fmt.Sprintf("{name: %s, memoryUnit: 1Gi}", measured)
	}
	if kind != "replicas" && allOffers-own > 1 {
		return offers + fmt.Sprintf(", {name: nvidia.com/other, replicas: %d}", allOffers-own)
	}
	for i := range allOffers - own {
		offers += fmt.Sprintf(", {name: nvidia.com/other-%d, replicas: %d, requireDistinct: true}", i, i+2)
	}
	return offers
}

// measureMost returns the most devices that are refused within the budget: in one request, in two, and so on.
func (g *generated) measureMost() (most []int) {
	limit := mostDevices
	for parts := 1; parts <= mostRequests; parts++ {
		limit = largestWithinBudget(parts, limit, func(total int) time.Duration {
			even := split(total, parts, 1)
			uneven := split(total, parts, 2)
			took := g.search(g.justTooFull(uneven), budget)
			if took <= budget && !slices.Equal(even, uneven) {
				took = max(took, g.search(g.justTooFull(even), budget))
			}
			return took
		})
		if limit < parts {
			break
		}
		most = append(most, limit)
	}
	return most
}

// measureTries returns how often a search within the budget can find that none of the measured devices is usable.
// Requests for NICs come first, so that it looks once for each way to serve those.
func (g *generated) measureTries() int {
	all := asking(measured, 1)
	tries := 1
	var took time.Duration
	for left := nics; took < budget/3; left-- {
		all = slices.Concat(asking(nic, 1), all)
		tries *= left
		a := g.justTooFull(all)
		a.slices = append(a.slices, nicSlice())
		took = g.search(a, time.Minute)
	}
	return int(float64(tries) * budget.Seconds() / took.Seconds())
}

func nicSlice() *resourceapi.ResourceSlice {
	spec := resourceapi.ResourceSliceSpec{
		Driver:   nicDriver,
		NodeName: new(nodeName),
		Pool:     resourceapi.ResourcePool{Name: nodeName, Generation: 1, ResourceSliceCount: 1},
	}
	for i := range nics {
		spec.Devices = append(spec.Devices, resourceapi.Device{Name: fmt.Sprint("nic-", i)})
	}
	return &resourceapi.ResourceSlice{Spec: spec}
}

// largestWithinBudget counts up from first to last, and returns the count before the first that takes too long.
func largestWithinBudget(first, last int, timeOf func(count int) time.Duration) int {
	for count := first; count <= last; count++ {
		if timeOf(count) > budget {
			return count - 1
		}
	}
	return last
}

// split divides the devices among requests, and gives the last about lastShare times as many as each of the others.
// Which split is the slowest depends on the kind of offer, and lies at a share of 1 or 2.
func split(total, parts, lastShare int) requests {
	all := slices.Repeat(requests{{name: measured, count: 1}}, parts)
	last := &all[parts-1]
	earlier := 0
	for range total - parts {
		if parts == 1 || last.count <= lastShare*all[earlier].count+lastShare-1 {
			last.count++
			continue
		}
		all[earlier].count++
		earlier = (earlier + 1) % (parts - 1)
	}
	return all
}

func selecting(expression string) []resourceapi.DeviceSelector {
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}}
}
