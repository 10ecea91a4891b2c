package proc

import (
	"regexp"
	"strings"
	"testing"
)

const (
	podA   = "0f3a9c1e-5b7d-4e2f-8a6c-1d2e3f4a5b6c"
	podB   = "aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee"
	static = "9d1c6a2f0b3e4d5c6b7a8f9e0d1c2b3a"
)

// cgroupCases write A, B and S for those UIDs, _ for the first with underscores, and C for a container's ID.
var cgroupCases = map[string]struct{ text, want string }{
	"v2, systemd, containerd":     {"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{_}.slice/cri-containerd-{C}.scope\n", podA},
	"v2, systemd, CRI-O":          {"0::/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{_}.slice/crio-{C}.scope/container\n", podA},
	"v2, systemd, guaranteed":     {"0::/kubepods.slice/kubepods-pod{_}.slice/cri-containerd-{C}.scope\n", podA},
	"v2, cgroupfs, containerd":    {"0::/kubepods/burstable/pod{A}/{C}\n", podA},
	"v2, cgroupfs, CRI-O":         {"0::/kubepods/pod{A}/crio-{C}\n", podA},
	"v1, cgroupfs":                {"12:memory:/kubepods/besteffort/pod{A}/{C}\n11:cpu,cpuacct:/kubepods/besteffort/pod{A}/{C}\n2:rdma:/\n0::/\n", podA},
	"v1, systemd":                 {"4:pids:/kubepods.slice/kubepods-pod{_}.slice/crio-{C}.scope\n1:name=systemd:/kubepods.slice/kubepods-pod{_}.slice/crio-{C}.scope\n", podA},
	"v1, with the runtime's line": {"3:memory:/kubepods/pod{A}/{C}\n0::/system.slice/containerd.service\n", podA},
	"the two drivers mixed":       {"5:memory:/system.slice/containerd.service/kubepods-burstable-pod{_}.slice:cri-containerd:{C}\n", podA},
	"a cgroup root, as in kind":   {"0::/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort-pod{_}.slice/cri-containerd-{C}.scope\n", podA},
	"a static pod":                {"0::/kubepods/burstable/pod{S}/{C}\n", static},

	"a private namespace, cgroupfs, the same class": {"0::/../../pod{A}/{C}\n", podA},
	"a private namespace, cgroupfs, another class":  {"0::/../../../besteffort/pod{A}/{C}\n", podA},
	"a private namespace, systemd":                  {"0::/../../kubepods-burstable-pod{_}.slice/cri-containerd-{C}.scope\n", podA},
	"a private namespace, the host":                 {"0::/../../../../system.slice/gdm.service\n", ""},
	"a private namespace, the reader's own pod":     {"0::/../{C}\n", ""},

	"a container cannot pass for another pod": {"0::/kubepods.slice/kubepods-pod{_}.slice/crio-{C}.scope/kubepods/pod{B}/x\n", podA},
	"hierarchies that disagree":               {"2:cpu:/kubepods/pod{A}/{C}\n1:memory:/kubepods/pod{B}/{C}\n", ""},
	"podman":                                  {"0::/machine.slice/libpod-{C}.scope\n", ""},
	"a service that is named like a pod":      {"0::/system.slice/pod{A}/x\n", ""},
	"a UID that goes on":                      {"0::/kubepods/pod{A}0/{C}\n", ""},
	"nothing":                                 {"", ""},
}

var fillIn = strings.NewReplacer("{A}", podA, "{_}", strings.ReplaceAll(podA, "-", "_"), "{B}", podB, "{S}", static, "{C}", strings.Repeat("7e", 32))

func TestThePodOfACgroup(t *testing.T) {
	for name, tc := range cgroupCases {
		if got := podOf(fillIn.Replace(tc.text)); got != tc.want {
			t.Errorf("%s: the pod is %q, want %q", name, got, tc.want)
		}
	}
}

func FuzzCgroup(f *testing.F) {
	for _, tc := range cgroupCases {
		f.Add(fillIn.Replace(tc.text))
	}
	isUID := regexp.MustCompile(`^[0-9a-f-]{32,36}$`)
	f.Fuzz(func(t *testing.T, text string) {
		if got := podOf(text); got != "" && (!isUID.MatchString(got) || !strings.Contains(strings.ReplaceAll(text, "_", "-"), "pod"+got)) {
			t.Errorf("the pod is %q, which is no UID in the text", got)
		}
		// The kernel allows anything but a newline in the names that a container gives its own cgroups.
		if got := podOf("0::/kubepods/pod" + podA + "/" + strings.ReplaceAll(text, "\n", "")); got != podA {
			t.Errorf("below a pod's cgroup, the text makes the pod %q", got)
		}
	})
}
