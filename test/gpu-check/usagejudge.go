//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// slackMiB leaves room for the driver's granularity and its page tables.
const slackMiB = 16

// outcome is the verdict on one device. Only a pass has no reason.
type outcome struct {
	uuid    string
	verdict verdict
	reason  string
	details []string
}

func judgeUsage(outcomes []outcome) result {
	confirmed := fmt.Sprintf("NVML lists a child under its PID with the %d MiB that it took, and drops it after the proxy's kill", allocatedMiB)
	return judgeDevices("usage", confirmed, outcomes)
}

// judgeDevices fails if any device does, and is a skip if none has passed.
func judgeDevices(name, confirmed string, outcomes []outcome) result {
	res := result{skip, name, "there is no device to try", nil}
	first := func(v verdict) int { return slices.IndexFunc(outcomes, func(o outcome) bool { return o.verdict == v }) }
	told := first(fail)
	if told < 0 && first(pass) < 0 {
		told = first(skip)
	}
	passed := 0
	for i, o := range outcomes {
		if o.verdict == pass {
			passed++
		}
		lines := slices.Concat(strings.Split(strings.TrimSpace(o.reason), "\n"), o.details)
		if i == told {
			res.verdict, res.summary, lines[0] = o.verdict, lines[0], "as above"
		} else if o.verdict == pass {
			lines[0] = "confirmed"
		}
		res.details = append(res.details, o.uuid+": "+lines[0])
		for _, line := range lines[1:] {
			res.details = append(res.details, "  "+line)
		}
	}
	if told < 0 && passed > 0 {
		res.verdict, res.summary = pass, fmt.Sprintf("on %s, %s", count(passed, "device"), confirmed)
	}
	return res
}

func judgeTrial(t trial) outcome {
	o := outcome{uuid: t.uuid, verdict: fail}
	if t.err != nil {
		o.verdict, o.reason = judgeEarlyEnd(t.err)
		return o
	}
	opened, filled := useOf(t.opened, t.pid), useOf(t.filled, t.pid)
	if opened == nil || filled == nil {
		o.reason = whyNotListed(t)
		return o
	}
	figures := !opened.NoFigure && !filled.NoFigure
	if figures {
		o.details = append(o.details, fmt.Sprintf("PID %d had %d MiB, then %d; its context alone takes about %d MiB, which a booking must cover too",
			t.pid, opened.Bytes>>20, filled.Bytes>>20, max(opened.Bytes>>20-warmUpMiB, 0)))
	}
	o.details = append(o.details, fmt.Sprintf("utilisation after %v of work: %s for the card, %s for the process",
		workTime, percent(t.filled.Busy), percent(filled.Busy)))
	left := t.killErr == nil && useOf(t.after, t.pid) == nil
	if left {
		o.details = append(o.details, fmt.Sprintf("it left the list %v after the kill", t.leftAfter.Round(time.Millisecond)))
	}
	switch {
	case figures && !grewByAllocation(opened, filled):
		o.reason = fmt.Sprintf("the child took %d MiB, but its figure changed by %+d; do not use overuse: kill with this driver, and report this output",
			allocatedMiB, (filled.Bytes-opened.Bytes)>>20)
	case t.killErr != nil:
		o.reason = t.killErr.Error()
	case !left:
		o.reason = fmt.Sprintf("NVML still lists PID %d, %v after it was killed, so its memory may not be free; see nvidia-smi and dmesg",
			t.pid, t.leftAfter.Round(time.Second))
	case !figures:
		o.verdict, o.reason = skip, "NVML lists the child, but gives no figure for its memory, so the proxy can show none and kills nothing on this device"
	default:
		o.verdict = pass
	}
	return o
}

func judgeEarlyEnd(err error) (_ verdict, reason string) {
	if f, ok := errors.AsType[*cudaFailure](err); ok && f.NoLibrary {
		return skip, err.Error()
	}
	if e, ok := errors.AsType[unlistedError](err); ok && e.unsupported() {
		return skip, err.Error() + ", so the proxy cannot measure pods on this device"
	} else if ok {
		return fail, err.Error() + "; check the device with nvidia-smi, and for MIG run as root"
	}
	return fail, err.Error()
}

// whyNotListed looks for a process that came with the child and grew as it did.
func whyNotListed(t trial) string {
	const fix = "run gpu-check in the host's PID namespace (docker run --pid=host, or hostPID), which --usage needs too"
	for _, use := range t.filled.Uses {
		if useOf(t.before, use.PID) == nil && grewByAllocation(useOf(t.opened, use.PID), &use) {
			return fmt.Sprintf("NVML lists the child as PID %d, which is %d here, so this driver gives the PIDs of another namespace; %s", use.PID, t.pid, fix)
		}
	}
	var others []string
	for _, use := range t.filled.Uses {
		others = append(others, fmt.Sprintf("\nit lists PID %d with %d MiB", use.PID, use.Bytes>>20))
	}
	return fmt.Sprintf("NVML does not list the child, PID %d, as can happen in a container, in a sandbox or under MPS; %s%s", t.pid, fix, strings.Join(others, ""))
}

// useOf returns nil for a process that is not listed.
func useOf(r meter.Reading, pid int) *meter.Use {
	if i := slices.IndexFunc(r.Uses, func(u meter.Use) bool { return u.PID == pid }); i >= 0 {
		return &r.Uses[i]
	}
	return nil
}

func grewByAllocation(before, after *meter.Use) bool {
	return before != nil && isAllocation(after.Bytes-before.Bytes)
}

func isAllocation(bytes int64) bool {
	off := bytes - allocatedMiB<<20
	return max(off, -off) <= slackMiB<<20
}

func percent(figure *int) string {
	if figure == nil {
		return "no figure"
	}
	return fmt.Sprint(*figure, "%")
}
