package proc

import (
	"regexp"
	"strings"
)

// A pod's UID has hyphens, for which systemd's names have underscores. A static pod's has none.
const uid = `([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})`

// podCgroup finds the cgroup that the kubelet makes for a pod, under the cgroupfs or the systemd driver.
// In a private cgroup namespace, paths are relative to the reader's own cgroup and start with "/..".
// The leftmost match counts, since a container can name the cgroups below its own as it likes.
var podCgroup = regexp.MustCompile(`/(?:\.\.|kubepods|burstable|besteffort)/pod` + uid + `(?:/|$)` +
	`|[/-]kubepods(?:-burstable|-besteffort)?-pod` + uid + `\.slice(?:[/:]|$)`)

// podOf returns the UID of the pod in the text of /proc/PID/cgroup, or "" if it names none.
// Under cgroup v1 there is a line for each hierarchy, and those that name a pod must agree.
func podOf(text string) (pod string) {
	var last string
	for line := range strings.SplitSeq(text, "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 || fields[2] == last || !strings.Contains(fields[2], "pod") {
			continue
		}
		last = fields[2]
		if m := podCgroup.FindStringSubmatch(last); m != nil {
			found := strings.ReplaceAll(m[1]+m[2], "_", "-")
			if pod != "" && pod != found {
				return ""
			}
			pod = found
		}
	}
	return pod
}
