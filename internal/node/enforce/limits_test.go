package enforce

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// limitedNode is a node whose driver can hold limits.
type limitedNode struct {
	*node
	meter.Meter
	// readBack is what the driver says of each pod on the first card.
	readBack map[string]meter.PodLimits
}

func onLimitedNode(t *testing.T, offer string, processes bool, test func(*limitedNode)) {
	onStoppedNode(t, offer, func(base *node) {
		n := &limitedNode{node: base, Meter: base.Options.Host.Meters[1], readBack: map[string]meter.PodLimits{}}
		n.Options.Host.Meters[1] = n
		n.Options.Processes = processes
		n.setDriverLimits("")
		n.Record(core.Update{Complete: true})
		n.StartMonitor()
		test(n)
	})
}

func (n *limitedNode) Read(ctx context.Context, req meter.Request) meter.Readings {
	readings := n.Meter.Read(ctx, req)
	if r := readings[cardA]; r.Err == nil {
		r.Limits = map[string]meter.PodLimits{}
		for _, uid := range req.Cards[0].LimitedPods {
			n.Change(func() { r.Limits[uid] = n.readBack[uid] })
		}
		readings[cardA] = r
	}
	return readings
}

func (n *limitedNode) setDriverLimits(whyNot string) {
	facts := rename.Facts{MemoryMiB: cardMiB, DriverLimits: whyNot == "", WhyNoLimit: whyNot}
	n.SetFacts(map[string]rename.Facts{cardA: facts, cardB: facts}, "")
}

// runContainer has the Pod watch and the driver show a running container of the pod p, which has these limits.
func (n *limitedNode) runContainer(limits ...meter.Limit) {
	const pod = "p"
	n.Change(func() {
		p := n.Pods[pod]
		p.Name, p.Running = "ns/"+pod, []core.Container{{ID: "c1", Resources: []string{offered}}}
		n.Pods[pod] = p
		n.readBack[pod] = meter.PodLimits{Containers: []string{"pause.scope", "cri-c1.scope"}, Limits: limits}
	})
}

func limitOf(maxMiB, chargedMiB int64) meter.Limit {
	return meter.Limit{MaxBytes: maxMiB << 20, ChargedBytes: chargedMiB << 20}
}

// expectLimit waits, and wants the first pod's limit shown as "MiB heldBy" and then a part of the reason.
func (n *limitedNode) expectLimit(within time.Duration, want, reason string) {
	n.Helper()
	n.After(within)
	l := n.Monitor.Latest().Cards[0].Limits[0]
	if got := fmt.Sprint(l.LimitMiB, " ", l.HeldBy); got != want || !strings.Contains(l.Reason, reason) || (reason == "") != (l.Reason == "") {
		n.Fatalf("the limit is %s (%s), want %s (%s)", got, l.Reason, want, reason)
	}
}

func (n *limitedNode) countEvents(reason string) (count int) {
	n.Change(func() { count = strings.Count(strings.Join(n.events, "\n"), " "+reason+": ") })
	return count
}

func TestWhatHoldsALimitIsReportedFromEvidence(t *testing.T) {
	for name, tc := range map[string]struct {
		happens        func(*limitedNode)
		heldBy, reason string
	}{
		"no container has started": {func(*limitedNode) {}, "pending", ""},
		"only a container without the card runs": {func(n *limitedNode) {
			n.runContainer()
			n.Change(func() { n.Pods["p"].Running[0].Resources = []string{"other.com/nic"} })
		}, "pending", ""},
		"only a container with another driver's claim runs": {func(n *limitedNode) {
			n.runContainer()
			n.Change(func() {
				n.Pods["p"] = core.Pod{Name: "ns/p", Claims: []string{"nic"}, Running: []core.Container{{ID: "c1", HasClaims: true}}}
			})
		}, "pending", ""},
		"the Pod watch lags behind a container's end": {func(n *limitedNode) {
			n.runContainer()
			n.Change(func() { n.readBack["p"] = meter.PodLimits{Containers: []string{"pause.scope"}} })
		}, "pending", ""},
		"the limit reads back": {func(n *limitedNode) { n.runContainer(limitOf(4096, 0)) }, "driver", ""},
		"two containers divide it, and are charged": {func(n *limitedNode) {
			n.runContainer(limitOf(1024, 1000), limitOf(3072, 2000))
			n.RunProcess(10, "p", 3300)
		}, "driver", ""},
		"the hook has not run":                     {func(n *limitedNode) { n.runContainer() }, "none", "NVIDIA's hook has set no limit"},
		"a process shows that without a Pod watch": {func(n *limitedNode) { n.RunProcess(10, "p", 100) }, "none", "hook"},
		"the pod has raised it":                    {func(n *limitedNode) { n.runContainer(limitOf(4097, 0)) }, "none", "allows it 4097 MiB; the pod must not set"},
		"two containers each have all of it": {
			func(n *limitedNode) { n.runContainer(limitOf(4096, 0), limitOf(4096, 0)) }, "none", "allows it 8192 MiB",
		},
		"its use is not charged": {func(n *limitedNode) {
			n.runContainer(limitOf(4096, 0))
			n.RunProcess(10, "p", 1000)
		}, "none", "does not charge"},
		"the controller is missing": {
			func(n *limitedNode) { n.runContainer(meter.Limit{MaxBytes: 1, LacksController: "misc"}) }, "none", "controller misc",
		},
		"it cannot be read": {
			func(n *limitedNode) {
				n.Change(func() { n.readBack["p"] = meter.PodLimits{Err: errors.New("denied")} })
			}, "none", "read back: denied",
		},
		"the mount has gone": {func(n *limitedNode) { n.setDriverLimits("no mount") }, "none", "no mount"},
	} {
		for _, overuse := range []string{"report", "kill"} {
			t.Run(name+", under "+overuse, func(t *testing.T) {
				onLimitedNode(t, "replicas: 4, memoryLimit: 100%, overuse: "+overuse, true, func(n *limitedNode) {
					n.Admit("p", cardA, []int{0})
					tc.happens(n)
					heldBy, alarms := tc.heldBy, 0
					if heldBy == "none" && overuse == "kill" {
						heldBy = "kill"
					} else if heldBy == "none" {
						alarms = 1
					}
					n.expectLimit(time.Minute, "4096 "+heldBy, tc.reason)
					problems := strings.Count(n.Problems(), "nothing holds the memory limits")
					if events := n.countEvents(api.ReasonLimitNotHeld); events != alarms || problems != alarms {
						t.Errorf("got %d Events and the problems %q, want %d of each", events, n.Problems(), alarms)
					}
				})
			})
		}
	}
}

func TestOneOddReadingRaisesNoAlarmAndARestartEndsNone(t *testing.T) {
	onLimitedNode(t, "replicas: 4, memoryLimit: 100%", true, func(n *limitedNode) {
		n.Admit("p", cardA, []int{0})
		n.runContainer(limitOf(4096, 0))
		n.expectLimit(everyHeld+settle, "4096 driver", "")
		n.runContainer(limitOf(4096, 0), limitOf(4096, 0))
		n.expectLimit(everyHeld, "4096 driver", "")
		n.runContainer(limitOf(4096, 0))
		n.expectLimit(time.Minute, "4096 driver", "")
		if n.countEvents(api.ReasonLimitNotHeld) > 0 {
			t.Errorf("the Events are %q", n.events)
		}

		n.runContainer()
		n.expectLimit(2*everyHeld, "4096 none", "hook")
		n.Change(func() { clear(n.readBack) })
		n.expectLimit(time.Minute, "4096 none", "hook")
		n.Record(core.Update{Ended: []core.Owner{"p"}})
		if n.After(time.Minute); n.Problems() != "" {
			t.Errorf("the pod has gone, and the problems are %q", n.Problems())
		}
	})
}

func TestOneOddReadOfALimitCostsNoProcess(t *testing.T) {
	for name, odd := range map[string]meter.PodLimits{
		"it fails":          {Err: errors.New("busy")},
		"the charge lags":   {Limits: []meter.Limit{limitOf(4096, 100)}},
		"the limit is gone": {},
	} {
		for _, isFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", first: ", isFirst), func(t *testing.T) {
				onLimitedNode(t, "replicas: 4, memoryLimit: 100%, overuse: kill", true, func(n *limitedNode) {
					n.Admit("p", cardA, []int{0})
					n.After(settle)
					n.RunProcess(10, "p", 4300) // its context is not charged
					if !isFirst {
						n.runContainer(limitOf(4096, 4000))
						n.expectKilled(10 * everyHeld)
					}
					n.Change(func() { n.readBack["p"] = odd })
					n.After(everyHeld)
					n.runContainer(limitOf(4096, 4000))
					n.expectKilled(time.Minute)
					// If that lasts, a kill holds the limit.
					n.Change(func() { n.readBack["p"] = odd })
					n.expectKilled(time.Minute, 10)
				})
			})
		}
	}
}

func TestContainersThatMayEachUseMostOfACardAreHeldToTheCard(t *testing.T) {
	onLimitedNode(t, "replicas: 4, memoryLimit: 300%", true, func(n *limitedNode) {
		n.Admit("p", cardA, []int{0}, []int{1})
		n.runContainer(limitOf(12288, 0), limitOf(12288, 0))
		n.expectLimit(time.Minute, "16384 driver", "")
	})
}

func TestAMissingHookShowsInTheContainerOfAClaim(t *testing.T) {
	onLimitedNode(t, "dra, replicas: 4, memoryLimit: 100%", true, func(n *limitedNode) {
		n.Prepare("c", 0, "p")
		n.runContainer()
		n.Change(func() { n.Pods["p"].Running[0] = core.Container{ID: "c1", HasClaims: true} })
		n.expectLimit(time.Minute, "4096 none", "hook")
	})
}

func TestLimitsAreReportedWithoutMeasuringPods(t *testing.T) {
	onLimitedNode(t, "replicas: 4, memoryLimit: 100%", false, func(n *limitedNode) {
		n.Admit("p", cardA, []int{0})
		n.runContainer()
		n.expectLimit(time.Minute+notHeldAfter, "4096 none", "hook")
	})
}

func TestAKillThatCannotHappenHoldsNoLimit(t *testing.T) {
	onStoppedNode(t, "replicas: 4, memoryLimit: 100%, overuse: kill", func(base *node) {
		n := &limitedNode{node: base}
		n.access.noKill = errors.New("no capability")
		n.setDriverLimits("the driver is old")
		n.Record(core.Update{Complete: true})
		n.StartMonitor()
		n.Admit("p", cardA, []int{0})
		n.expectLimit(time.Minute, "4096 none", "the driver is old. Nor can the proxy kill")
	})
}

func TestAPodsLimitIsThatOfItsGrants(t *testing.T) {
	const burstable = "replicas: 4, overuse: reclaim, memoryLimit: 150%"
	for name, tc := range map[string]struct {
		admit func(*limitedNode)
		want  string
	}{
		"a slot that is passed on counts once": {func(n *limitedNode) { n.Admit("p", cardA, []int{0, 1}, []int{0}) }, "12288"},
		"it is at most the card":               {func(n *limitedNode) { n.Admit("p", cardA, []int{0, 1, 2}) }, "16384"},
		"a later config changes nothing": {func(n *limitedNode) {
			n.Admit("p", cardA, []int{0})
			n.Reconfigure("replicas: 8")
		}, "6144"},
		"two claims add up": {func(n *limitedNode) {
			n.Reconfigure("dra, " + burstable)
			n.Prepare("c1", 0, "p")
			n.Prepare("c2", 0, "p")
		}, "12288"},
		"one without a limit opens the card": {func(n *limitedNode) {
			n.Reconfigure("dra, " + burstable)
			n.Prepare("c1", 0, "p")
			n.Reconfigure("dra, replicas: 4")
			n.Prepare("c2", 0, "p")
		}, "16384"},
	} {
		t.Run(name, func(t *testing.T) {
			onLimitedNode(t, burstable, true, func(n *limitedNode) {
				tc.admit(n)
				n.expectLimit(time.Minute, tc.want+" pending", "")
			})
		})
	}
}
