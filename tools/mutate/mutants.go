package main

import "strings"

// mutant replaces the one occurrence of guard in file.
type mutant struct{ name, file, guard, broken string }

// test returns the model test that must catch the mutant, and that test's flag for the number of histories.
func (m mutant) test() (name, historiesFlag string) {
	if strings.HasPrefix(m.name, "dra-") {
		return "TestModelDRA", "-dra.histories="
	}
	return "TestModel", "-rapid.checks="
}

const (
	check     = "pkg/replicas/check.go"
	holds     = "pkg/replicas/holds.go"
	list      = "pkg/replicas/list.go"
	shares    = "pkg/replicas/shares.go"
	coreHolds = "internal/core/holds.go"
	inventory = "internal/core/inventory.go"
	allocate  = "internal/deviceplugin/allocate.go"
	evidence  = "internal/deviceplugin/holds/evidence.go"
	queries   = "internal/deviceplugin/holds/queries.go"
	calls     = "internal/upstream/calls.go"
	events    = "internal/upstream/events.go"
	catalog   = "internal/core/pool/catalog.go"
	claims    = "internal/core/pool/claims.go"
	published = "internal/core/pool/published.go"
	survey    = "internal/dra/survey.go"
)

var mutants = []mutant{
	{"exclusive-alone", holds, "; !compatible {", "; !compatible && !o.Exclusive() {"},
	{"exclusive-alone-in-allocate", check, "case r.closed == InUse:", "case false:"},
	{"memory-alone", holds, "sameMemory := own && offered == kind.Memory && u.unitMiB == o.MemoryUnitMiB", "sameMemory := offered == kind.Memory"},
	{"room-check", check, "case r.free < len(part.slots):", "case false:"},
	{"one-device-memory", check, "case offer.MemoryUnitMiB > 0 && len(parts) > 1:", "case false:"},
	{"emptiest-card-only", list, "(advertised < 0 || advertised == i)", "advertised >= -1"},
	{"old-name-load", holds, "if own || bothReplicas {", "if own {"},
	{"max-per-container", check, "case offer.MaxPerContainer > 0 && count > offer.MaxPerContainer:", "case false:"},
	{"require-distinct", check, "case offer.RequireDistinct && p.slotsOnCard(part, parts) > 1:", "case false:"},
	{"slices-memory", holds, `if offered == kind.Slices && r.closed == "" {`, "if false {"},
	{"shares-offered-once", "pkg/rename/shares.go", "range shares[1:] {", "range shares[:0] {"},
	{"shares-are-one-card", shares, "for _, device := range c.open {", "for _, device := range c.open[:0] {"},
	{"whole-card-marked", shares, " && !u.WholeCard", ""},

	{"fault-relayed", holds, "case d.Faulty:", "case false:"},
	{"held-ids-listed", list, "for _, device := range others {", "for _, device := range others[:0] {"},
	{"held-name-listed", "pkg/replicas/plan.go", "if next.lists[name] == nil && len(h.devices) > 0 {", "if false {"},
	{"lost-ids-listed", list, "range slices.Compact(held.lost) {", "range held.lost[:0] {"},
	{"gone-card-remembered", inventory, "ok && len(u.Holds) == 0 {", "ok {"},
	{"withdrawn-id-not-granted", allocate, "s.sent.grantableAt(plan,", "new(sentLists).grantableAt(plan,"},
	{"gone-from-the-facts", inventory, "if inv.vanished[hardware] {", "if false {"},
	{"gone-with-its-vendor", events, "v.expireWithin(r, v.Timing.Restart)\n\t}\n}", "}\n}"},

	{"fail-closed", "internal/deviceplugin/holds/tracker.go", "r.update.Complete = readable;", "r.update.Complete, fileErr = true, nil;"},
	{"no-list-before-holds", "internal/deviceplugin/registration.go", " || !f.Holds.MayList()", ""},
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
	{"checkpoint-rewrite", "internal/deviceplugin/frontend.go", "shortest.resend.Ring()", ""},

	{"reply-replay", calls, "if r != nil && shared {", "if false {"},
	{"reply-is-the-cards-own", calls, "if shared && len(b.ids) == 1 {", "if shared {"},
	{"replies-merged", "internal/upstream/merge.go", "range replies[1:] {", "range replies[:0] {"},
	{"hung-vendor-returns", events, `conn.hung, conn.slowOn = false, ""`, `conn.slowOn = ""`},
	{"refused-device-returns", events, "delete(r.refused, id)", ""},
	{"re-registration", "internal/deviceplugin/registration.go", "case errors.Is(err, errStreamEnded):", "case errors.Is(err, errStreamEnded):\n<-ctx.Done()"},
	{"vendors-register-again", "internal/upstream/registry.go", "return socket != early", "return false"},

	{"dra-room-check", claims, "case taken.slots[e.Name] > e.capacity() || taken.shares[e.Card()] > Whole:", "case false:"},
	{"dra-retiring", published, "slices.Concat(p.Retired, p.Offered), func", "slices.Clone(p.Retired), func"},
	{"dra-drop-after-survey", "internal/dra/reads.go", "found.devices[result.Device] = true", "_ = result"},
	{"dra-lost-claim-released", survey, "if !found.uids[uid] && !found.unread[claim.Name] {", "if false && found.unread[claim.Name] {"},
	{"dra-restore-at-start", "internal/dra/frontend.go", "c.RestorePool(found.devices, found.claims, found.lost)", ""},
	{"dra-name-kept-from-plugin", published, " || busyNames[o.Name]", ""},
	{"dra-card-kept-from-plugin", published, "busyCards[names.Hardware(a.Resource, a.ID)]", `busyCards[names.Hardware("", "")]`},
	{"dra-moving-card", catalog, "len(c.pluginHolds[e.Card()]) > 0 || ", ""},
	{"dra-moving-name", catalog, " || c.plugin.Plan.Lists(name) || c.plugin.Registered[name]:", ` || name == "":`},
	{"dra-slices-memory", catalog, "case slicedMiB > e.SizeMiB:", "case false:"},
}
