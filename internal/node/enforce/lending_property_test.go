//go:build cgo && linux

package enforce

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// No pod within its booking is killed, none whose offers allow no kill, and no borrower within its limit unless
// another pod has been short at two readings. That is so even without the processes killed before, so only as many go as are needed.
//
// The nodes are those of TestNoWrongKillAndNoFalseIdle, with all the gaps in their books. But here the
// cards can be full, pods use cards that they do not hold, a process that is killed ends, and the proxy restarts while loans are out.
func TestNoWrongReclaim(t *testing.T) {
	seen := map[outcome]int{}
	for seed := range *histories {
		onStoppedNode(t, killing, func(n *node) {
			w := &lendingWorld{world: &world{node: n, random: rand.New(rand.NewPCG(uint64(seed), 1)), hardware: nvidia, dra: seed%2 == 1}}
			w.tell("seed %d", seed)
			w.setUp()
			w.live(seen)
		})
	}
	for _, dra := range []bool{false, true} {
		for _, cause := range []status.KillCause{status.CauseBooking, status.CauseLimit, status.CauseLoan, status.CauseNotHeld, idleLoan} {
			if o := (outcome{what: string(cause), dra: dra}); seen[o] == 0 {
				t.Errorf("no history had %+v", o)
			}
		}
	}
	t.Log(seen)
}

// idleLoan is the recall of a process whose figure this proxy has never seen change.
const idleLoan = "loan from before a restart"

// The oracle has figures of its own, so that a change of the enforcer's shows.
const (
	justGrown   = time.Minute
	twoReadings = time.Second
)

// task is the truth about a process on one card. Its pod is nil for the host's.
type task struct {
	pid, card int
	pod       *worldPod
	mib       int64
	// killed is set while it is ending, and hidden while the driver gives no figure for it.
	killed, hidden bool
	// unproven is set if it came while no proxy was measuring, or one has crashed since, until its figure is seen to change.
	unproven bool
	// listed is set once a proxy has seen it. ShownMiB is nil unless this proxy's latest list had a figure for it.
	listed   bool
	shownMiB *int64
	// changedAt is when it began, or last changed its figure.
	changedAt time.Time
}

type lendingWorld struct {
	*world
	// settings has each card's overuse. Both have limitPercent, unless that is 0.
	settings     [2]string
	limitPercent int64
	tasks        []*task
	lastPID      int
	// phantomMiB is counted twice in the host's figure, or else cacheMiB is used by no process and given back on demand.
	phantomMiB, cacheMiB int64
	failing              bool
	// greedy is set if all pods but the last take what they can, at every step.
	greedy bool
	// grewAt is zero once a pod has had room. shortSince is the first of the readings in a row at which it was
	// short, even without the processes killed for them, and loanSince of those at which its loan was certain.
	grewAt, shortSince, loanSince map[*worldPod]*[2]time.Time
	// startedAt is when this proxy started, and killCount how many processes it has killed.
	startedAt time.Time
	killCount int
	// lastGood is the time of its latest reading that did not fail.
	lastGood time.Time
}

func (w *lendingWorld) setUp() {
	w.greedy = w.chance(0.6)
	w.limitPercent = pick[int64](w.world, 0, 0, 0, 100, 200, 300)
	for card := range w.settings {
		allowed := map[int64][]string{0: {"kill", "report"}, 100: {"kill"}}[w.limitPercent]
		w.settings[card] = pick(w.world, append(allowed, "reclaim", "reclaim")...)
		w.terms[card] = "overuse: " + w.settings[card]
		if w.limitPercent > 0 {
			w.terms[card] += fmt.Sprintf(", memoryLimit: %d%%", w.limitPercent)
		}
	}
	w.world.setUp()
	w.grewAt = map[*worldPod]*[2]time.Time{}
	w.shortSince = map[*worldPod]*[2]time.Time{}
	w.loanSince = map[*worldPod]*[2]time.Time{}
	for _, p := range w.all {
		w.grewAt[p] = &[2]time.Time{}
		if pod, watched := w.Pods[p.uid]; watched {
			pod.Priority = pick[int32](w.world, -1, 0, 0, 10)
			w.Pods[p.uid] = pod
		}
	}
	w.breakReadings()
	if w.chance(0.5) {
		w.phantomMiB = pick[int64](w.world, 0, 0, 250, 2000)
	} else {
		w.cacheMiB = pick[int64](w.world, 0, deviceMiB)
	}
	for card := range w.cards {
		w.start(nil, card).mib = pick[int64](w.world, 0, 0, 300, 6000)
	}
	w.SetNVML(w.read)
	w.Options.StateDir = w.TempDir()
	w.NewMonitor()
}

func (w *lendingWorld) start(p *worldPod, card int) *task {
	w.lastPID++
	t := &task{pid: w.lastPID, card: card, pod: p, changedAt: time.Now()}
	w.tasks = append(w.tasks, t)
	if p == nil {
		w.Spawn(t.pid, "")
	} else {
		w.Spawn(t.pid, p.uid)
	}
	return t
}

func (w *lendingWorld) live(seen map[outcome]int) {
	for step := range 70 {
		// After a quiet time nobody has just grown.
		if step%20 == 19 {
			time.Sleep(justGrown / 4)
		}
		w.endKilled()
		if w.chance(0.04) && w.hasLoan() {
			w.restart()
		}
		// For some time after a restart the borrowers are idle.
		quiet := time.Since(w.startedAt) < 5*time.Second
		for i, p := range w.all {
			if step%20 < 15 && (w.greedy || w.chance(0.25)) && (!quiet || i == len(w.all)-1) {
				w.changeTask(p)
			}
		}
		w.failing = w.chance(0.05)
		time.Sleep(pick(w.world, twoReadings, twoReadings, twoReadings, twoReadings*6/10))
		w.measure(seen)
	}
}

func (w *lendingWorld) hasLoan() bool {
	return slices.ContainsFunc(w.tasks, func(t *task) bool { return t.pod != nil && w.loanMiB(t.pod, t.card) > 0 })
}

// restart takes long enough for killed processes to end. At times the proxy crashes, and stores nothing.
func (w *lendingWorld) restart() {
	crashes := w.chance(0.3)
	w.tell("the proxy restarts; crashed: %v", crashes)
	if crashes {
		w.newEnforcer()
	} else {
		w.stopProxy()
	}
	w.tasks = slices.DeleteFunc(w.tasks, func(t *task) bool { return t.killed })
	for _, t := range w.tasks {
		t.unproven = t.unproven || crashes
		t.shownMiB = nil
	}
	time.Sleep(2 * time.Second)
	w.NewMonitor()
	w.startedAt = time.Now()
	w.killCount = 0
	w.lastGood = time.Time{}
	w.breakReadings()
}

func (w *lendingWorld) breakReadings() {
	for _, p := range w.all {
		w.shortSince[p] = &[2]time.Time{}
		w.loanSince[p] = &[2]time.Time{}
	}
}

// endKilled has a process end some time after its kill, and the driver free its memory some time after that.
func (w *lendingWorld) endKilled() {
	w.tasks = slices.DeleteFunc(w.tasks, func(t *task) bool {
		if t.killed && w.chance(0.7) {
			delete(w.Processes, t.pid)
			return w.chance(0.6)
		}
		return false
	})
}

// changeTask starts a process or changes its use, as far as the card has room. Mostly that takes the pod or the card to an edge.
func (w *lendingWorld) changeTask(p *worldPod) {
	card := w.random.IntN(2)
	if !p.holds(card) && w.chance(0.7) {
		return
	}
	own := slices.DeleteFunc(slices.Clone(w.tasks), func(t *task) bool { return t.pod != p || t.card != card || t.killed })
	if len(own) == 0 || (len(own) < 3 && w.chance(0.3)) {
		own = []*task{w.start(p, card)}
		w.loanSince[p][card] = time.Time{} // it takes two readings of the same processes
	}
	t := pick(w.world, own...)
	roomMiB := t.mib + deviceMiB - w.sum(func(other *task) bool { return other.card == card })
	restMiB := t.mib + p.grantedMiB[card] + p.sharedMiB[card] - w.use(p, card)
	mib := min(roomMiB, max(0, pick(w.world, 0, 300, t.mib+2, restMiB, restMiB+1, restMiB+2000, roomMiB-600, roomMiB-600, roomMiB-400)))
	switch {
	case !p.holds(card):
	case w.greedy && p == w.all[len(w.all)-1]: // it keeps growing, far below its booking
		mib = min(roomMiB, t.mib+2)
	case w.greedy:
		mib = max(0, min(roomMiB-600, pick(w.world, restMiB+300, deviceMiB, deviceMiB)))
	}
	hidden := w.chance(0.05)
	if mib != t.mib || hidden != t.hidden {
		t.changedAt = time.Now()
	}
	t.hidden = hidden
	if mib > t.mib {
		w.grewAt[p][card] = time.Now()
	}
	t.mib = mib
	w.tell("process %d of %s uses %d MiB of card %d", t.pid, p.uid, mib, card)
}

func (w *lendingWorld) sum(counts func(*task) bool) (mib int64) {
	for _, t := range w.tasks {
		if counts(t) {
			mib += t.mib
		}
	}
	return mib
}

func (w *lendingWorld) use(p *worldPod, card int) int64 {
	return w.sum(func(t *task) bool { return t.pod == p && t.card == card && !t.killed })
}

func (w *lendingWorld) read(meter.Query) (meter.Readings, error) {
	if w.failing {
		return nil, errors.New("unknown error")
	}
	readings := meter.Readings{}
	for card, id := range w.cards {
		usedMiB := min(deviceMiB, w.cacheMiB+w.sum(func(t *task) bool { return t.card == card }))
		r := meter.Reading{At: time.Now(), TotalMiB: deviceMiB, UsedMiB: &usedMiB, Listed: true}
		for _, t := range w.tasks {
			use := meter.Use{PID: t.pid, Bytes: t.mib << 20, MayBeStale: true}
			switch {
			case t.card != card:
				continue
			case t.pod == nil:
				use.Bytes += w.phantomMiB << 20
			case t.hidden && w.phantomMiB == 0:
				use.Bytes, use.NoFigure = 0, true
			}
			r.Uses = append(r.Uses, use)
		}
		readings[device.DriverID(id)] = r
	}
	return readings, nil
}

// measure takes a reading, checks each of its kills, and lets them take effect.
func (w *lendingWorld) measure(seen map[outcome]int) {
	w.tell("a reading")
	w.Monitor.Measure(w.Context())
	report := w.Monitor.Latest()
	kills := slices.Clone(report.Kills[:report.KillCount-w.killCount])
	w.killCount = report.KillCount
	if w.failing {
		w.breakReadings()
	} else {
		w.noteReading()
	}
	// Loans are checked last, since they must not be taken back beside another kill.
	isLoan := func(k status.Kill) int { return map[bool]int{true: 1}[k.Cause == status.CauseLoan] }
	slices.SortStableFunc(kills, func(a, b status.Kill) int { return isLoan(a) - isLoan(b) })
	for _, kill := range kills {
		seen[outcome{what: string(kill.Cause), dra: w.dra}]++
		w.tell("killed: %+v", kill)
		w.checkKill(kill)
		victim := w.tasks[slices.IndexFunc(w.tasks, func(t *task) bool { return t.pid == kill.PID })]
		victim.killed = true
		if kill.Cause == status.CauseLoan && victim.changedAt.Before(w.startedAt) {
			seen[outcome{what: idleLoan, dra: w.dra}]++
		}
	}
	for p, since := range w.shortSince {
		for card := range since {
			since[card] = extend(since[card], !w.failing && w.isShort(p, card))
		}
	}
	w.checkStrays(report)
}

// checkStrays wants a doubt for each pod that is judged to have booked nothing of a card that it holds.
func (w *lendingWorld) checkStrays(report usage.Report) {
	for _, c := range report.Cards {
		for _, shown := range c.Pods {
			judged := shown.UsedMiB != nil && *shown.UsedMiB > 0 && shown.Spared == ""
			if p, card := w.find(shown.Name, c.ID); judged && *shown.BookedMiB == 0 && p.holds(card) {
				w.violated("a pod is judged as if it did not hold its card: %s on %s", shown.Name, c.ID)
			}
		}
	}
}

// extend returns since when something has been so at every reading, or zero if it is not so now.
func extend(since time.Time, isSo bool) time.Time {
	if !isSo {
		return time.Time{}
	}
	return cmp.Or(since, time.Now())
}

func isConfirmed(since time.Time) bool { return !since.IsZero() && time.Since(since) >= twoReadings }

// noteReading notes what a reading that did not fail shows, before any of its kills.
func (w *lendingWorld) noteReading() {
	afterGap := time.Since(w.lastGood) > 15*time.Second
	for _, t := range w.tasks {
		changed := !t.hidden && t.shownMiB != nil && *t.shownMiB != t.mib
		t.unproven = (t.unproven || (afterGap && !t.listed)) && !changed
		t.listed = true
		t.shownMiB = new(t.mib)
		if t.hidden {
			t.shownMiB = nil
		}
	}
	_, books := w.Books(w.Pods)
	for _, p := range w.all {
		for card, id := range w.cards {
			if w.showsRoom(p, card) {
				w.grewAt[p][card] = time.Time{}
			}
			// The core says whether its books have a gap. The enforcer is asked nothing.
			account := books.Card(device.DriverID(id)).AccountOf(p.uid)
			inDoubt := account == nil || account.Doubt != "" ||
				slices.ContainsFunc(w.tasks, func(t *task) bool { return t.pod == p && t.card == card && (t.hidden || t.unproven) })
			w.loanSince[p][card] = extend(w.loanSince[p][card], !inDoubt && w.loanMiB(p, card) > w.phantomMiB)
		}
	}
	w.lastGood = time.Now()
}

// showsRoom reports whether the driver's figures show that the rest of a pod's booking is free.
func (w *lendingWorld) showsRoom(p *worldPod, card int) bool {
	booked, used := w.views(p, card)
	for i := range booked {
		if w.freeMiB(card) < booked[i]-used[i] {
			return false
		}
	}
	return !slices.ContainsFunc(w.tasks, func(t *task) bool { return t.hidden && t.card == card && (t.pod == p || t.pod == p.partner) })
}

func (w *lendingWorld) checkKill(kill status.Kill) {
	p, card := w.find(kill.Pod, kill.Device)
	for _, each := range w.all {
		each.usedMiB[card] = w.use(each, card)
	}
	setting := w.settingOf(p, card)
	switch {
	case p.isWithin(card):
		w.violated("a pod within its grant was killed: %+v", kill)
	case setting == "report":
		w.violated("a pod was killed, though an offer of it allows no kill: %+v", kill)
	case setting == "kill" || (kill.Cause == status.CauseLimit && w.isAboveLimit(p, card)):
	case kill.Cause != status.CauseLoan:
		w.violated("a borrower within its limit was killed for something else than its loan: %+v", kill)
	case slices.ContainsFunc(w.tasks, func(t *task) bool { return t.card == card && t.killed }):
		w.violated("a borrower was killed before the memory of the last kill was freed: %+v", kill)
	case !slices.ContainsFunc(w.all, func(owner *worldPod) bool { return w.staysShort(owner, card) }):
		w.violated("a borrower was killed, though nobody was short at two readings: %+v", kill)
	default:
		w.checkOrder(kill)
	}
}

// settingOf returns the overuse that a pod is under on a card. On one that it does not hold, that is the other card's.
func (w *lendingWorld) settingOf(p *worldPod, card int) string {
	switch {
	case p.holds(card):
		return w.settings[card]
	case p.holds(1-card) && p.admin == [2]bool{}:
		return w.settings[1-card]
	}
	return "report"
}

// views returns a pod's booking and use: alone, and together with a pod that shares its claim.
func (w *lendingWorld) views(p *worldPod, card int) (bookedMiB, usedMiB []int64) {
	bookedMiB, usedMiB = []int64{p.grantedMiB[card] + p.sharedMiB[card]}, []int64{w.use(p, card)}
	if p.sharedMiB[card] > 0 {
		return append(bookedMiB, bookedMiB[0]+p.partner.grantedMiB[card]), append(usedMiB, usedMiB[0]+w.use(p.partner, card))
	}
	return bookedMiB, usedMiB
}

func (w *lendingWorld) isAboveLimit(p *worldPod, card int) bool {
	booked, used := w.views(p, card)
	for i := range booked {
		if w.limitPercent > 0 && p.holds(card) && 100*used[i] > booked[i]*w.limitPercent {
			return true
		}
	}
	return false
}

func (w *lendingWorld) freeMiB(card int) int64 {
	return deviceMiB - w.sum(func(t *task) bool { return t.card == card && !t.killed })
}

func (w *lendingWorld) staysShort(p *worldPod, card int) bool {
	return isConfirmed(w.shortSince[p][card]) && w.isShort(p, card)
}

func (w *lendingWorld) isShort(p *worldPod, card int) bool {
	freeMiB := w.freeMiB(card)
	grew := time.Since(w.grewAt[p][card]) <= justGrown || (p.sharedMiB[card] > 0 && time.Since(w.grewAt[p.partner][card]) <= justGrown)
	booked, used := w.views(p, card)
	for i := range booked {
		if (grew && freeMiB < booked[i]-used[i]) || (used[i] == 0 && freeMiB < min(512, booked[i])) {
			return true
		}
	}
	return false
}

// loanMiB returns 0 for a pod that shares a claim on the card.
func (w *lendingWorld) loanMiB(p *worldPod, card int) int64 {
	if w.settingOf(p, card) != "reclaim" || p.sharedMiB[card] > 0 || p.admin[card] {
		return 0
	}
	return max(0, w.use(p, card)-p.grantedMiB[card])
}

// checkOrder looks for a certain borrower that was to go first. No process here is known to be idle.
func (w *lendingWorld) checkOrder(kill status.Kill) {
	killed, card := w.find(kill.Pod, kill.Device)
	mine, known := w.Pods[killed.uid]
	for _, other := range w.all {
		its, otherKnown := w.Pods[other.uid]
		switch {
		case !known || !otherKnown || !isConfirmed(w.loanSince[other][card]) || w.loanMiB(other, card) <= w.phantomMiB:
		case its.Priority < mine.Priority:
			w.violated("%s was killed before %s, which has a lower priority", killed.uid, other.uid)
		case its.Priority == mine.Priority && w.loanMiB(other, card) > kill.UsedMiB-kill.BookedMiB:
			w.violated("%s was killed before %s, which has a larger loan", killed.uid, other.uid)
		}
	}
}
