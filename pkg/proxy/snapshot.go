package proxy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Snapshot is the proxy at one moment. It is read-only.
type Snapshot struct {
	Config *config.Config
	// Labels are those that the rules were judged by; nil if none have been given.
	Labels map[string]string
	// BadLabels is set while a replicasLabel is no count.
	BadLabels error
	Plan      *replicas.Plan
	// Vendors says for each vendor resource whether its plugin is connected.
	Vendors map[string]bool
	// Admittable has an entry for each name that the kubelet watches: its healthy count, which
	// falls at once and rises only when the kubelet has had time to take in the list.
	Admittable map[string]int
	// Problems are sorted, each with its cause and fix.
	Problems []string
	// Changed is closed at the next change, except of holds that leave every list as it is.
	Changed <-chan struct{}
}

// Snapshot returns the proxy's state now.
func (p *Proxy) Snapshot() (snap Snapshot) {
	p.store.read(func(s *state) {
		snap = Snapshot{
			Config: s.config, Labels: s.labels, BadLabels: s.labelErr, Plan: s.plan, Changed: s.changed,
			Vendors: map[string]bool{}, Admittable: map[string]int{},
			Problems: slices.AppendSeq(slices.Clone(s.planProblems), maps.Values(s.troubles)),
		}
		for resource, v := range s.vendors {
			if snap.Vendors[resource] = v.current() != nil; v.current() == nil && len(v.devices) > 0 {
				snap.Problems = append(snap.Problems, fmt.Sprintf("the vendor's plugin for %s has stopped, and its shared "+
					"devices stay on offer for %v; see its log", resource, p.timing.grace))
			}
		}
		for name, st := range s.streams {
			_, healthy := s.plan.Count(name)
			snap.Admittable[name] = min(st.admittable, healthy)
		}
	})
	if len(snap.Vendors) == 0 {
		snap.Problems = append(snap.Problems, p.noVendor())
	}
	if snap.BadLabels != nil {
		// A label without a last good count is named by the rule that it stops.
		if text := snap.BadLabels.Error(); !slices.ContainsFunc(snap.Problems, endsWith(text)) {
			snap.Problems = append(snap.Problems, text)
		}
	}
	slices.Sort(snap.Problems)
	snap.Problems = slices.Compact(snap.Problems)
	return snap
}

func endsWith(suffix string) func(string) bool {
	return func(s string) bool { return strings.HasSuffix(s, suffix) }
}

func (p *Proxy) noVendor() string {
	return fmt.Sprintf("no vendor's plugin has registered at %s; if it is running, it probably still talks to the real kubelet: "+
		"mount that directory as its /var/lib/kubelet/device-plugins, or set its KUBELET_SOCKET", p.registry.path)
}

// Alive says why only a restart would help. It looks at this process alone, never at its peers,
// and does not return while the proxy is stuck.
func (p *Proxy) Alive() error {
	p.store.read(func(*state) {})
	return p.registry.check()
}

// Ready says why the node's devices are not on offer as they should be.
func (p *Proxy) Ready() error {
	snap := p.Snapshot()
	if len(snap.Vendors) == 0 {
		return errors.New(p.noVendor())
	}
	var errs []error
	var connected, offered, withheld bool
	for _, u := range snap.Plan.Usage() {
		offered, withheld = offered || len(u.Offers) > 0, withheld || len(u.Problems) > 0
		if u.Away && !u.Gone {
			return fmt.Errorf("the vendor's plugin for %s is not connected", u.Resource)
		}
	}
	for _, up := range snap.Vendors {
		connected = connected || up
	}
	if !connected {
		errs = append(errs, errors.New("no vendor's plugin is connected"))
	}
	if withheld && !offered {
		errs = append(errs, fmt.Errorf("every device is withheld: %s", strings.Join(snap.Problems, "; ")))
	}
	for _, name := range snap.Plan.Names() {
		if _, ok := snap.Admittable[name]; !ok {
			errs = append(errs, fmt.Errorf("%s is not registered with the kubelet", name))
		}
	}
	return errors.Join(errs...)
}

// reportProblems logs each problem once when it has lasted a moment, and once when it ends.
// Peers that are only starting or restarting thus cause no warnings.
func (p *Proxy) reportProblems() {
	due, logged := map[string]time.Time{}, map[string]bool{}
	for {
		snap := p.Snapshot()
		for problem := range due {
			if _, lasts := slices.BinarySearch(snap.Problems, problem); !lasts {
				if logged[problem] {
					p.log.Info("resolved", "problem", problem)
				}
				delete(due, problem)
				delete(logged, problem)
			}
		}
		next := time.Hour
		for _, problem := range snap.Problems {
			if due[problem].IsZero() {
				due[problem] = time.Now().Add(p.timing.report)
				if len(snap.Vendors) == 0 && problem == p.noVendor() { // its container starts after ours
					due[problem] = time.Now().Add(10 * p.timing.report)
				}
			}
			if left := time.Until(due[problem]); left > 0 {
				next = min(next, left)
			} else if !logged[problem] {
				logged[problem] = true
				p.log.Warn("needs attention", "problem", problem)
			}
		}
		if !wait.For(p.ctx, snap.Changed, next) {
			return
		}
	}
}
