//go:build release

package release

import (
	"os"
	"path/filepath"
	"testing"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// standInCards are those of testdata/gpu-check/nvidia-smi: a whole one, one in MIG mode, and one
// that reports no memory.
func standInCards() []fakenvml.Card {
	t4, a100, gb10 := fakenvml.NewCard(0, "Tesla T4", 15360), fakenvml.NewCard(1, "NVIDIA A100-SXM4-40GB", 40960), fakenvml.NewCard(2, "NVIDIA GB10", 0)
	t4.ReservedMiB, t4.UsedMiB = 445, 1000
	a100.ReservedMiB, a100.PCIDevice, a100.MIGs = 634, 0x20b0, []fakenvml.MIG{
		{UUID: "MIG-0000000a-0000-5000-8000-000000000000", Profile: "1g.5gb", TotalMiB: 4864},
		{UUID: "MIG-0000000b-0000-5000-8000-000000000000", Profile: "2g.10gb", TotalMiB: 9856},
	}
	gb10.MemoryUnsupported, gb10.PCIDevice = true, 0x2e12
	return []fakenvml.Card{t4, a100, gb10}
}

func TestGPUCheck(t *testing.T) {
	need(t, "unshare", "mount", "gzip")
	checkout, folder, library := clone(t), t.TempDir(), t.TempDir()
	expectText(t, runFailing(t, checkout, "make", "gpu-check", "VERSION="+version, "GPU_CHECK_LIMIT_MIB=1"), "must stay under 1;")
	t.Log(run(t, checkout, "make", "gpu-check", "VERSION="+version))
	must(t, os.CopyFS(folder, os.DirFS(filepath.Join(checkout, "dist/gpu-check"))))
	must(t, os.RemoveAll(checkout))
	_, err := fakenvml.Build(library)
	must(t, err)

	const (
		factsPass   = "PASS cards, PASS memory, SKIP MIG, "
		sharingPass = "PASS replicas, PASS memory offer, "
		sharingFail = "FAIL replicas, FAIL memory offer, "
		usageSkip   = factsPass + sharingPass + "SKIP usage, SKIP limits, PASS leaks"
		noDriver    = "FAIL driver, SKIP facts, SKIP replicas, SKIP memory offer, SKIP usage, SKIP limits, SKIP leaks"
		usagePass   = factsPass + sharingPass + "PASS usage, SKIP limits, PASS leaks"
		usageFail   = factsPass + sharingPass + "FAIL usage, SKIP limits, PASS leaks"
	)
	// Each case starts from one T4, as root, without libcuda.
	check := func(name string, test func(*testing.T, gpuMachine)) {
		t.Run(name, func(t *testing.T) {
			test(t, gpuMachine{folder: folder, library: library, cards: fakenvml.Config{Cards: standInCards()[:1]}, smi: "t4", namespaces: asRoot})
		})
	}

	check("mixed cards pass, beside a kubelet", func(t *testing.T, m gpuMachine) {
		m.cards.Cards, m.smi, m.kubelet, m.cuda = standInCards(), "mixed", true, []string{}
		// 14915, 4864 and 9856 MiB make 116, 38 and 77 units.
		m.expect(t, "PASS cards, PASS memory, PASS MIG, "+sharingPass+"PASS usage, SKIP limits, PASS leaks", "share-proxy "+version, "plugin: v0.", "driver: 580.65.06",
			"least-used of 4 devices", "in a mount namespace", "231 units", "it reports no memory", "none over 500 NVML reads",
			"on 4 devices, NVML lists", "MIG-0000000b-0000-5000-8000-000000000000: confirmed", "no figure for the card, no figure for the process")
	})
	check("a user needs no root, and settings in the environment do not reach the programs", func(t *testing.T, m gpuMachine) {
		m.namespaces, m.kubelet, m.env = asUser, true, []string{"DEVICE_ID_STRATEGY=index", "SHARE_PROXY_LOG_FORMAT=unknown"}
		m.cuda, m.env = []string{}, append(m.env, "CUDA_VISIBLE_DEVICES=none")
		m.expect(t, usagePass, "in a user and a mount namespace")
	})
	check("without namespaces the real path is borrowed", func(t *testing.T, m gpuMachine) {
		m.namespaces = noNamespaces
		m.expect(t, usageSkip, "on a temporary /var/lib/kubelet")
	})
	check("but never from a kubelet", func(t *testing.T, m gpuMachine) {
		m.namespaces, m.kubelet = noNamespaces, true
		m.expect(t, factsPass+sharingFail+"SKIP usage, SKIP limits, PASS leaks", "may be a real kubelet's", "allow user namespaces")
	})
	check("the folder may be read-only", func(t *testing.T, m gpuMachine) {
		m.readOnlyFolder = true
		m.expect(t, usageSkip)
	})
	check("or the temporary directory noexec", func(t *testing.T, m gpuMachine) {
		m.noexecTemp = true
		m.expect(t, usageSkip)
	})
	check("but with both the programs have no place", func(t *testing.T, m gpuMachine) {
		m.readOnlyFolder, m.noexecTemp = true, true
		m.expect(t, factsPass+sharingFail+"SKIP usage, SKIP limits, PASS leaks", "mounted noexec", "read-only file system", "set TMPDIR to")
	})
	check("an old nvidia-smi knows no reserve", func(t *testing.T, m gpuMachine) {
		m.cards.Cards[0], m.smi = fakenvml.NewCard(0, "Tesla T4", 15109), "old-driver"
		m.expect(t, usageSkip, "reserved memory not compared")
	})
	check("nvidia-smi disagrees", func(t *testing.T, m gpuMachine) {
		m.cards.Cards[0].ReservedMiB, m.smi = 0, "mixed"
		m.expect(t, "FAIL cards, FAIL memory, FAIL MIG, "+sharingPass+"SKIP usage, SKIP limits, PASS leaks", "only nvidia-smi has GPU 1", "reserved memory is 0 MiB")
	})
	check("nvidia-smi is missing", func(t *testing.T, m gpuMachine) {
		m.smi = ""
		m.expect(t, "FAIL facts, "+sharingPass+"SKIP usage, SKIP limits, PASS leaks", "nvidia-smi is not on the PATH")
	})
	check("the library is missing", func(t *testing.T, m gpuMachine) {
		m.library = ""
		m.expect(t, noDriver, "install NVIDIA's driver")
	})
	check("the driver hangs", func(t *testing.T, m gpuMachine) {
		m.cards.Hang, m.args = "nvmlInit", []string{"-patience=200ms"}
		m.expect(t, noDriver, "read NVML: gave up after 200ms")
	})
	check("the driver leaks", func(t *testing.T, m gpuMachine) {
		leak := filepath.Join(t.TempDir(), "leak.so")
		run(t, ".", "cc", "-shared", "-fPIC", "-pthread", "-o", leak, "testdata/gpu-check/leak.c")
		m.env, m.args = []string{"LD_PRELOAD=" + leak}, []string{"-reads=50"}
		m.expect(t, factsPass+sharingPass+"SKIP usage, SKIP limits, FAIL leaks", "descriptors, threads, resident KiB grew", "(+50, at most +0 allowed)")
	})
	check("a child is measured and killed beside another process", func(t *testing.T, m gpuMachine) {
		m.cuda, m.cards.Cards[0].Busy = []string{}, 77
		m.cards.Cards[0].UsedMiB, m.cards.Cards[0].Processes = 0, []fakenvml.Process{{PID: os.Getpid(), MiB: 1000}}
		m.expect(t, usagePass, "had 302 MiB, then 558", "context alone takes about 300 MiB", "77% for the card, 42% for the process", "it left the list")
	})
	for name, tc := range map[string]struct {
		cuda           []string
		verdicts, text string
	}{
		"libcuda cannot be loaded":       {nil, usageSkip, "add compute to NVIDIA_DRIVER_CAPABILITIES"},
		"the driver gives no figure":     {[]string{"LISTED_MIB=-1"}, usageSkip, "gives no figure for its memory"},
		"the driver gives a foreign PID": {[]string{"LISTED_PID=5000000"}, usageFail, "lists the child as PID 5000000"},
		"the driver gives half the size": {[]string{"LISTED_MIB=filled_mib/2"}, usageFail, "took 256 MiB, but its figure changed by +128"},
		"the killed child stays listed":  {[]string{"STAYS_LISTED"}, usageFail, "NVML still lists PID"},
		"the card is too full":           {[]string{"FREE_MIB=400"}, usageFail, "cuMemAlloc_v2 answers CUDA_ERROR_OUT_OF_MEMORY (2); the device is too full"},
		"the compute mode is exclusive":  {[]string{"CONTEXT_RESULT=46"}, usageFail, "compute mode may be exclusive"},
		"CUDA hangs":                     {[]string{"CONTEXT_RESULT=sleep(600)"}, usageFail, "wait for CUDA: gave up after 5s"},
		"CUDA ends the child":            {[]string{"CONTEXT_RESULT=(exit(3),0)"}, usageFail, "the child ended with exit status 3"},
	} {
		check(name, func(t *testing.T, m gpuMachine) {
			m.cuda, m.args = tc.cuda, []string{"-patience=5s", "-reads=1"}
			m.expect(t, tc.verdicts, tc.text)
		})
	}
	testLimits(check)
	check("the list of processes fails", func(t *testing.T, m gpuMachine) {
		m.cuda, m.cards.Cards[0].ProcessesFail = []string{}, true
		m.expect(t, usageFail, "NVML does not list its processes")
	})
	check("the GPU can be left alone", func(t *testing.T, m gpuMachine) {
		m.cuda, m.args = []string{}, []string{"-skip-usage"}
		m.expect(t, usageSkip, "-skip-usage is set")
	})
	check("the proxy packs pods, and counts the reserve as usable", func(t *testing.T, m gpuMachine) {
		m.folder, m.cards.Cards, m.smi, m.args = t.TempDir(), standInCards(), "mixed", []string{"-patience=5s"}
		must(t, os.CopyFS(m.folder, os.DirFS(folder)))
		genuine := t.TempDir()
		run(t, m.folder, "mv", "share-proxy.gz", genuine)
		run(t, genuine, "sh", "-c", "gzip --decompress share-proxy.gz && chmod +x share-proxy")
		// The third argument is the config.
		write(t, filepath.Join(m.folder, "share-proxy"), []byte(`#!/bin/sh
[ -z "$3" ] || /bin/sed -i 's/replicas:/policy: packed, &/; /memoryUnit/s/offer:/deviceMemory: 15Gi, &/' "$3"
exec '`+genuine+`/share-proxy' "$@"`))
		run(t, m.folder, "gzip", "share-proxy")
		m.expect(t, "PASS cards, PASS memory, PASS MIG, "+sharingFail+"SKIP usage, SKIP limits, PASS leaks", "pod 2 landed on", "should be 231 with 116")
	})
}
