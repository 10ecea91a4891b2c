package main

import "testing"

func TestSyncChecksAConfigAndItsObjectsWithoutACluster(t *testing.T) {
	h := newHost(t)
	check := func(flags ...string) []string {
		return append([]string{"sync", "--policies", "--check", "-"}, flags...)
	}
	memory := configOf(`{from: a.io/gpu, offer: [{memoryUnit: 1Gi}]}`)
	const skippedKey = "{version: v1, sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2, replica: 3}]}}}"

	h.cli(memory, check("--largest-card", "80Gi"), 0, "The config is valid.")
	h.cli(memory, check("--largest-card", "80Mi"), 1, "configSync.largestCard: a card of 80 MiB holds no unit")
	h.cli(configOf(`{from: a.io/gpu, offer: [{replica: 2}]}`), check(), 1, "did you mean replicas?")
	h.cli(skippedKey, check(), 0, "has warnings")
	h.cli(skippedKey, check("--strict"), 2, "has warnings")
	h.cli("", []string{"sync", "--strict"}, 1, "no effect without --check")
	h.cli(memory, check("--controller"), 0, "The config is valid.")
	h.cli("", []string{"sync", "--classes", "--controller"}, 1, "no effect without --policies")
}

func TestOutsideAPodSyncFailsAndStuckPodsOnlyWarns(t *testing.T) {
	h := newHost(t)
	h.cli("", []string{"sync"}, 1, "let the Helm chart run it")
	h.cli("", []string{"stuck-pods"}, 0, "WARNING: No pod could be checked")
}
