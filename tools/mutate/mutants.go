package main

import "strings"

// mutant replaces the one occurrence of guard in file.
type mutant struct{ name, file, guard, broken string }

// suite is a test that must catch mutants.
type suite struct {
	pkg, test string
	// historiesFlag takes the number of histories. Flags are added when it runs on a mutant.
	historiesFlag string
	flags         []string
}

func (m mutant) suite() suite {
	impatient := []string{"-model.patience=10s"}
	switch {
	case strings.HasPrefix(m.name, "usage-"):
		return suite{pkg: "./internal/node/enforce", test: "TestNoWrongKillAndNoFalseIdle", historiesFlag: "-usage.histories="}
	case strings.HasPrefix(m.name, "loan-"):
		return suite{pkg: "./internal/node/enforce", test: "TestNoWrongReclaim", historiesFlag: "-usage.histories="}
	case strings.HasPrefix(m.name, "dra-"):
		return suite{pkg: "./internal/node/daemon/admission", test: "TestModelDRA", historiesFlag: "-dra.histories=", flags: impatient}
	}
	return suite{pkg: "./internal/node/daemon/admission", test: "TestModel", historiesFlag: "-rapid.checks=", flags: impatient}
}

const (
	check      = "pkg/replicas/check.go"
	holds      = "pkg/replicas/holds.go"
	list       = "pkg/replicas/list.go"
	shares     = "pkg/replicas/shares.go"
	coreHolds  = "internal/node/core/holds.go"
	inventory  = "internal/node/core/inventory.go"
	allocate   = "internal/node/frontend/deviceplugin/allocate.go"
	evidence   = "internal/node/frontend/deviceplugin/holds/evidence.go"
	queries    = "internal/node/frontend/deviceplugin/holds/queries.go"
	calls      = "internal/node/upstream/calls.go"
	events     = "internal/node/upstream/events.go"
	catalog    = "internal/node/core/pool/catalog.go"
	claims     = "internal/node/core/pool/claims.go"
	published  = "internal/node/core/pool/published.go"
	leftovers  = "internal/node/frontend/dra/leftovers.go"
	accounting = "internal/node/core/accounting.go"
	overuse    = "internal/node/enforce/judge.go"
	bounds     = "internal/node/enforce/bounds.go"
	history    = "internal/node/enforce/history.go"
	recall     = "internal/node/enforce/recall.go"
	loans      = "internal/node/enforce/loans.go"
	shortage   = "internal/node/enforce/shortage.go"
	strays     = "internal/node/core/strays.go"
	room       = "internal/node/usage/room.go"
	idle       = "internal/node/usage/idle.go"
	drm        = "internal/node/usage/meter/drm_processes.go"
	fdinfo     = "internal/node/usage/meter/fdinfo.go"
	nvml       = "internal/node/usage/meter/nvml.go"
)

var mutants = []mutant{
	{"exclusive-alone", holds, "; !compatible {", "; !compatible && !o.Exclusive() {"},
	{"exclusive-alone-in-allocate", check, "case r.closed == InUse:", "case false:"},
	{"memory-alone", holds, "sameMemory := own && offered == device.Memory && u.unitMiB == o.MemoryUnitMiB", "sameMemory := offered == device.Memory"},
	{"room-check", check, "case r.free < len(part.slots):", "case false:"},
	{"one-device-memory", check, "case splitsMemory:", "case false:"},
	{"emptiest-card-only", list, "(advertised < 0 || advertised == i)", "advertised >= -1"},
	{"old-name-load", holds, "if own || bothReplicas {", "if own {"},
	{"max-per-container", check, "case offer.MaxPerContainer > 0 && count > offer.MaxPerContainer:", "case false:"},
	{"require-distinct", check, "case repeatsCard:", "case false:"},
	{"slices-memory", holds, `if offered == device.Slices && r.closed == "" {`, "if false {"},
	{"shares-offered-once", "pkg/rename/shares.go", "range shares[1:] {", "range shares[:0] {"},
	{"shares-are-one-card", shares, "for _, dev := range c.open {", "for _, dev := range c.open[:0] {"},
	{"whole-card-marked", shares, " && !u.WholeCard", ""},

	{"fault-relayed", holds, "case d.Faulty:", "case false:"},
	{"held-ids-listed", list, "for _, dev := range others {", "for _, dev := range others[:0] {"},
	{"held-name-listed", "pkg/replicas/plan.go", "if next.lists[name] == nil && len(h.devices) > 0 {", "if false {"},
	{"lost-ids-listed", list, "range slices.Compact(held.lost) {", "range held.lost[:0] {"},
	{"gone-card-remembered", inventory, "ok && len(u.Holds) == 0 {", "ok {"},
	{"withdrawn-id-not-granted", allocate, "s.sent.grantableAt(plan,", "new(sentLists).grantableAt(plan,"},
	{"gone-from-the-facts", inventory, "if inv.vanished.Has(hardware) {", "if false {"},
	{"gone-with-its-vendor", events, "v.expireWithin(r, v.Timing.Restart)\n\t}\n}", "}\n}"},

	{"fail-closed", "internal/node/frontend/deviceplugin/holds/tracker.go", "r.update.Complete = readable", "r.update.Complete, fileErr = true, nil"},
	{"no-list-before-holds", "internal/node/frontend/deviceplugin/registration.go", " || !f.Holds.MayList()", ""},
	{"checkpoint-source", evidence, "for uid, allocations := range file {", "for uid, allocations := range (checkpoint{}) {"},
	{"own-grants", coreHolds, "c.ledger.set(req.Owner, h)", "c.ledger.holders[req.Owner] = h"},
	{"grant-outlasts-admission", evidence, "g.overAt != 0 && g.overAt < begun", "g.madeAt < begun"},
	{"waiting-pod-keeps-grant", evidence, " && !awaitsAdmission(pods, g.Name) })", " })"},
	{"same-kubelet-only", evidence, "h.shownOn == list.connection &&", "h.shownOn != 0 &&"},
	{"watch-may-lag", evidence, "(deleted || pod.Finished)", "(deleted || pod.Finished || r.watching && !exists)"},
	{"offer-is-no-evidence", coreHolds, "case len(held) > 0 && !req.PassedOn:", "case false:"},
	{"finished-pod-released", evidence, "(deleted || pod.Finished)", "deleted"},
	{"unclaimed-grant-released", queries, "if !r.watching {", "if true {"},
	{"failed-grant-cancelled", allocate, "s.core.Release(owner)", "_ = owner"},
	{"checkpoint-rewrite", "internal/node/frontend/deviceplugin/frontend.go", "shortest.resend.Ring()", ""},

	{"reply-replay", calls, "if r != nil && shared {", "if false {"},
	{"reply-is-the-cards-own", calls, "if shared && len(b.ids) == 1 {", "if shared {"},
	{"replies-merged", "internal/node/upstream/merge.go", "range replies[1:] {", "range replies[:0] {"},
	{"hung-vendor-returns", events, "conn.hung = false", ""},
	{"refused-device-returns", events, "delete(r.refused, id)", ""},
	{"re-registration", "internal/node/frontend/deviceplugin/registration.go", "case errors.Is(err, errStreamEnded):", "case errors.Is(err, errStreamEnded):\n<-ctx.Done()"},
	{"vendors-register-again", "internal/node/upstream/registry.go", "return socket != early", "return false"},

	{"dra-room-check", claims, "case taken.slots[e.Name] > e.capacity() || taken.shares[e.Card()] > Whole:", "case false:"},
	{"dra-retiring", published, "slices.Concat(p.Retired, p.Offered), func", "slices.Clone(p.Retired), func"},
	{"dra-drop-after-survey", "internal/node/frontend/dra/apiserver.go", "found.devices.Insert(result.Device)", "_ = result"},
	{"dra-lost-claim-released", leftovers, "if !found.mayInclude(uid, name) {", "if false && found.mayInclude(uid, name) {"},
	{"dra-restore-at-start", "internal/node/frontend/dra/frontend.go", "c.RestorePool(found.Devices, found.Claims, found.Lost)", ""},
	{"dra-name-kept-from-plugin", published, " || busyNames.Has(o.Name)", ""},
	{"dra-card-kept-from-plugin", published, "busyCards.Has(device.KeyOf(a.Resource, a.ID))", `false`},
	{"dra-moving-card", catalog, "len(c.pluginHolds[e.Card()]) > 0 || ", ""},
	{"dra-moving-name", catalog, " || c.plugin.Plan.Lists(name) || c.plugin.Registered.Has(name):", ` || name == "":`},
	{"dra-slices-memory", catalog, "case slicedMiB > e.SizeMiB:", "case false:"},

	{"usage-doubt-spares", overuse, `case e.account.Doubt != "":`, "case false:"},
	{"usage-holds-unknown", accounting, "if !snap.HoldsKnown {", "if false {"},
	{"usage-partial-holder", accounting, `if h.Partial && h.UID != "" {`, "if false {"},
	{"usage-slot-without-pod", accounting, "a.doubt(DoubtOwner, only(card), pod)", ""},
	{"usage-slot-with-only-a-name", accounting, "g.pod.Name == pod.Name || ", ""},
	{"usage-slot-of-two-pods", accounting, "a.doubt(DoubtContested, only(card), l.pods...)", ""},
	{"usage-unplaced-device", accounting, "return !c.IsNVIDIA() && (ours ||", "return false && (ours ||"},
	{"usage-unrecorded-grant", accounting, "a.doubt(DoubtUnrecorded, only(card), l.pods...)", ""},
	{"usage-slices-of-old-grant", "internal/node/core/allocation.go", "case a.SliceMiB > 0 && device.WithoutSlot", "case false && device.WithoutSlot"},
	{"usage-slices-recorded", "pkg/replicas/env.go", "kib = part.offer.ReplicaMemoryMiB << 10", "kib = parts[0].offer.ReplicaMemoryMiB << 10"},
	{"usage-pod-not-watched", accounting, "return DoubtUnwatched", `return ""`},
	{"usage-claim-without-record", accounting, "return DoubtClaim", `return ""`},
	{"usage-admin-access", "internal/node/core/accounts.go", "account.Admin = true", ""},
	{"usage-victim-at-fault", overuse, "cmp.Compare(faults[a.Pod], faults[b.Pod]),", ""},
	{"usage-figures-add-up", "internal/node/usage/card.go", "return max(0, attributed-*r.UsedMiB)", "return min(0, max(0, attributed))"},
	{"usage-small-double-count", overuse, "return mib-e.excessMiB >", "return mib >"},
	{"usage-stale-pid", "internal/node/usage/users.go", " || (use.MayBeStale && listed && !same) {", " {"},
	{"usage-shared-buffers", "internal/node/usage/users.go", "shared = max(shared, u.SharedBytes)", "shared += u.SharedBytes"},
	{"usage-shared-not-told", fdinfo, "sharedBytes = bytes", ""},
	{"usage-purgeable", fdinfo, "resident[region]-memory.purgeable[region]", "resident[region]"},
	{"usage-peer-access", drm, "if p.usesKFD && len(clients) > 1 {", "if false {"},
	{"usage-idle-needs-evidence", idle, "uncredited(*load, uid, card, users).Busiest() == 0", "true"},
	{"usage-idle-beside-mps", idle, " && card.AccountOf(u.Pod) != nil", ""},
	{"usage-idle-encoder", nvml, "&Load{Cores: *cores, Encoder: encoder, Decoder: decoder}", "&Load{Cores: *cores, Decoder: decoder + 0*encoder}"},
	{"usage-idle-garbage", nvml, " || load.Busiest() > 100", ""},
	{"usage-idle-first-reading", drm, "u.Uncounted = !allKnown", ""},
	{"usage-idle-rocm", drm, "allKnown && !p.usesKFD && ", "allKnown && "},
	{"usage-idle-without-counters", drm, "return len(c.engines) == 0", "return false"},

	{"packed-on-two-cards", "internal/node/core/holders.go", "e.allocation.CardOf(id) == entries[0].allocation.CardOf(id)", "true"},
	{"packed-card-stored", "internal/node/core/allocation.go", "containerenv.ParseCard(env[api.EnvCard])", `""`},

	{"loan-needs-a-recall", history, "(!o.bound.isLoan() || o.recall != nil)", "true"},
	{"loan-within-its-limit", bounds, "cause: status.CauseLimit, mib: a.LimitMiB}", "cause: status.CauseLimit, mib: a.Booked.MiB()}"},
	{"loan-two-readings", recall, "!s.isConfirmed(at) || ", ""},
	{"loan-one-at-a-time", recall, "case freeing:", "case false:"},
	{"loan-freed-by-the-driver", history, " || (u.Stale() && u.PID == id.PID)", ""},
	{"loan-beside-another-kill", loans, "killed.Insert(o.victim.Process.ID)", ""},
	{"loan-short-anew", loans, "s.since = time.Time{}", "_ = time.Time{}"},
	{"loan-priority", recall, "return slices.ContainsFunc(loans, o.outranks)", "return false"},
	{"loan-owner-has-grown", shortage, "u.Bytes>>20 > was.Bytes>>20", "u.Bytes>>20 >= was.Bytes>>20"},
	{"loan-growth-expires", shortage, "h.at.Sub(s.grewAt) < growthLasts", "!s.grewAt.IsZero()"},
	{"loan-only-to-begin", shortage, "min(beginMiB, restMiB)", "restMiB"},
	{"loan-cache-is-free", room, "return max(0, total-used), true", "return max(0, total-*r.UsedMiB), true"},
	{"loan-double-count", room, "attributed-c.ExcessMiB", "attributed"},
	{"loan-stray-of-any-offer", strays, " || (!a.Kill && !a.Reclaim)", ""},
	{"loan-stray-borrows", strays, "stray.Reclaim = stray.Reclaim || a.Reclaim", ""},
	{"loan-stray-admin", strays, "return p.UID == uid", "return false"},
	{"loan-stray-gap", strays, "stray.Doubt = max(stray.Doubt, g.doubt)", ""},
	{"loan-stray-claims", strays, "stray.Doubt = max(stray.Doubt, a.Doubt)", ""},
}
