package admission

import (
	"errors"
	"os"
	"testing"

	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

// oneCardEach shares a through DRA, and leaves b to the device plugin API.
const oneCardEach = `{from: nvidia.com/gpu, devices: {ids: [a]}, via: dra, offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`

func TestABadSetUpGivesOneMessageAndSparesTheOtherRules(t *testing.T) {
	const (
		fixManifests = "add the kustomize component dra, or set the chart's dra.enabled"
		fixVersion   = `it needs Kubernetes 1.36.4 or later with the default feature gates; upgrade, or remove "via: dra"`
	)
	with := func(d fakedra.Defects) func(*draRig) { return func(r *draRig) { r.cluster.SetDefects(d) } }
	forbid := func(verb, resource string) func(*draRig) {
		return with(fakedra.Defects{Forbidden: fakedra.Call{Verb: verb, Resource: resource}})
	}
	for name, tc := range map[string]struct {
		spoil      func(*draRig)
		cause, fix string
	}{
		"no API server":                 {func(r *draRig) { r.opts.DRA.Client = nil }, "DRA needs the API server", "run share-proxy with --node-name"},
		"an API server that is down":    {with(fakedra.Defects{Down: true}), "connection refused", "check that the API server can be reached"},
		"an old cluster":                {with(fakedra.Defects{Old: true}), "this cluster has no API resource.k8s.io/v1", fixVersion},
		"a cluster that drops fields":   {with(fakedra.Defects{DropsFields: true}), "this cluster drops the taints", fixVersion},
		"a scheduler that double-books": {with(fakedra.Defects{Version: "v1.36.1"}), "the scheduler of Kubernetes 1.36.1 miscounts", fixVersion},
		"a distribution's old version":  {with(fakedra.Defects{Version: "v1.36.3-gke.1200"}), "the scheduler of Kubernetes 1.36.3 miscounts", fixVersion},
		"no right to create slices":     {forbid("create", "resourceslices"), "cannot create ResourceSlices", fixManifests},
		"no right to list slices":       {forbid("list", "resourceslices"), "cannot list ResourceSlices", fixManifests},
		"no right to watch slices":      {forbid("watch", "resourceslices"), "cannot watch ResourceSlices", fixManifests},
		"no right to update slices":     {forbid("update", "resourceslices"), "cannot update ResourceSlices", fixManifests},
		"no right to delete slices":     {forbid("delete", "resourceslices"), "cannot delete ResourceSlices", fixManifests},
		"no right to list classes":      {forbid("list", "deviceclasses"), "cannot list DeviceClasses", fixManifests},
		"no right to watch classes":     {forbid("watch", "deviceclasses"), "cannot watch DeviceClasses", fixManifests},
		"no right to get claims":        {forbid("get", "resourceclaims"), "cannot get ResourceClaims", fixManifests},
		"no right to list pods":         {forbid("list", "pods"), "cannot list this node's pods", fixManifests},
		"no right to get the node":      {forbid("get", "nodes"), "cannot publish this node's ResourceSlices", fixManifests},
		"no mount of the registry":      {func(r *draRig) { r.must(os.Remove(r.draKubelet.RegistryDir)) }, "/registry is not mounted", fixManifests},
		"no mount for the socket":       {func(r *draRig) { r.must(os.Remove(r.draKubelet.PluginDir)) }, "/plugin is not mounted", fixManifests},
		"no mount for CDI specs":        {func(r *draRig) { r.must(os.Remove(r.draKubelet.CDIDir)) }, "/cdi is not mounted", fixManifests},
		"no state directory":            {func(r *draRig) { r.opts.DRA.StateDir = "" }, "DRA needs --state-dir", "apply the manifests of this release"},
		"a file as the state directory": {func(r *draRig) { r.must(os.WriteFile(r.opts.DRA.StateDir, nil, 0o600)) },
			"/state/dra: not a directory", "mount a writable directory of the node there"},
		"no class": {func(r *draRig) { r.cluster = fakedra.NewCluster(); r.opts.DRA.Client = r.cluster.Client() },
			"the DeviceClass share-proxy.nvidia.com.sharedgpu is missing", "share-proxy manifests --config FILE"},
		"a class that maps no name": {func(r *draRig) { r.cluster.SetClass("share-proxy.nvidia.com.sharedgpu", "") },
			"does not map nvidia.com/sharedgpu", "share-proxy manifests --config FILE"},
		"a rival class": {func(r *draRig) { r.cluster.SetClass("gpu.example.com", sharedName) },
			"the DeviceClass gpu.example.com maps nvidia.com/sharedgpu", "delete it, or offer the devices under another name"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newDRARig(t)
			tc.spoil(r)
			r.sharing(oneCardEach)
			r.awaitProblems(tc.cause, tc.fix)
			r.await(gpuName, 1, 0)
			r.admit(gpuName, 1, "b")
		})
	}
}

func TestDRAStartsOnceItsSetUpIsMended(t *testing.T) {
	r := newDRARig(t)
	r.cluster.SetDefects(fakedra.Defects{Forbidden: fakedra.Call{Verb: "list", Resource: "pods"}})
	r.cluster.SetClass("share-proxy.nvidia.com.sharedgpu", "")
	r.sharing(oneCardEach)
	r.awaitProblems("cannot list this node's pods")
	r.cluster.SetDefects(fakedra.Defects{Version: "v1.36.4-eks-1a2b3c"})
	r.awaitProblems("does not map")
	r.cluster.SetClass("share-proxy.nvidia.com.sharedgpu", sharedName)
	r.awaitProblems()
	r.awaitDevices("a", "a")
}

func TestWithoutViaDRANoRequestIsMade(t *testing.T) {
	r := newDRARig(t)
	// A rule for other nodes does not count.
	r.sharing(`{from: "*", nodes: pool=dra, via: dra, offer: [{}]}, ` + shareFour)
	r.await(sharedName, 8, 0)
	r.admit(sharedName, 1, "a")
	r.proxy.Close()
	if calls := r.cluster.Calls(); len(calls) > 0 {
		t.Errorf("the proxy made the requests %v", calls)
	}
	if _, err := os.Stat(r.opts.DRA.StateDir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the proxy made its state directory: %v", err)
	}
}

func TestANameOrCardOnBothFrontEndsIsWithheldFromDRA(t *testing.T) {
	for name, tc := range map[string]struct {
		ids        []string
		rules      string
		cause, fix string
	}{
		"a name": {
			[]string{"a", "b"}, `{from: "*", devices: {ids: [a]}, via: dra, offer: [{}]}`,
			"nvidia.com/gpu is withheld from DRA", "give their rule the same via",
		},
		"a card that its vendor shares": {
			[]string{"card0-0", "card0-1"}, `{from: "*", devices: {ids: [card0-0]}, via: dra, offer: [{name: nvidia.com/sharedgpu}]}`,
			"card0-0 is withheld from DRA", "give their rule the same via",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newDRARig(t)
			r.startProxy(tc.rules)
			r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices(tc.ids...)}})
			r.awaitProblems(tc.cause, tc.fix)
			r.await(gpuName, 1, 0)
			r.admit(gpuName, 1, tc.ids[1])
			if offered := r.proxy.Snapshot().Published.Offered; len(offered) > 0 {
				t.Errorf("DRA offers %v", offered)
			}
		})
	}
}

func TestTheProxyIsReadyOnceTheKubeletHasAcceptedTheDriver(t *testing.T) {
	r := newDRARig(t)
	r.stopDRAKubelet()
	r.sharing(shareTwoViaDRA)
	r.awaitDevices("a not-ready", "b not-ready", "a not-ready", "b not-ready")
	r.wantError(r.proxy.Ready(), "the DRA driver is not registered with the kubelet")
	r.startDRAKubelet()
	r.awaitReady()
	r.awaitDevices("a", "b", "a", "b")
}
