package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// This file breaks into plans, each of which is held up by a victim that lingers.

func checkKilledLeader(t *testing.T, all contests, controller *cluster.Controller) {
	all.arrive(t)
	all.awaitMidPlan(t)
	controller.KillLeader()
	all.killLingering()
	all.expectWon(t)
	all.leave()
}

func checkDeletedWaiter(t *testing.T, all contests) {
	all.arrive(t)
	all.awaitMidPlan(t)
	all.leave()
	for _, c := range all {
		awaitUnreserved(t, c.node)
	}
	all.expectOnlyVictimsEvicted(t)
	all.killLingering()
}

// passDeadline saves the minutes for which a plan would wait.
func (c *contest) passDeadline(t *testing.T) {
	t.Helper()
	plan := reservationOf(t, c.node).Reservation
	plan.Deadline = time.Now()
	c.node.Send(http.MethodPatch, c.node.Path(), cluster.Object{"metadata": cluster.Object{"annotations": cluster.Object{reservation.Annotation: plan.Text()}}})
}

func checkPassedDeadline(t *testing.T, all contests) {
	all.arrive(t)
	all.awaitMidPlan(t)
	for _, c := range all {
		c.passDeadline(t)
		awaitUnreserved(t, c.node)
		c.node.AwaitPodEvent(c.waiting, api.ReasonRoomNotMade, "passed its deadline")
	}
	all.leave()
	all.expectOnlyVictimsEvicted(t)
	all.killLingering()
}

// startMakeRoom runs the command for the contest's pod until kill is called.
func (c *contest) startMakeRoom(t *testing.T) (kill func()) {
	t.Helper()
	args := slices.Concat([]string{"sh", "-c", `echo $$; exec "$@" 2>&1`, "sh", c.node.Plugin().Binary}, strings.Fields(makeRoomFor(c.waiting)+" --yes"))
	command := c.node.Command(args...)
	pipe, err := command.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	out := bufio.NewReader(pipe)
	var pid string
	if _, err := fmt.Fscanln(out, &pid); err != nil {
		t.Fatal(err)
	}
	return func() {
		c.node.Run("kill", "-KILL", pid)
		printed, _ := io.ReadAll(out) // it is only for the log
		t.Logf("make-room has ended with %v, and had printed:\n%s", command.Wait(), printed)
	}
}

// checkKilledCommand has the next make-room finish the first contest's plan, and give up the second's.
func checkKilledCommand(t *testing.T, all contests, controller *cluster.Controller) {
	controller.Stop()
	all.arrive(t)
	var kills []func()
	for _, c := range all {
		c.node.Plugin().Await(makeRoomFor(c.waiting) + " --dry-run") // a new server's card is not known at once
		kills = append(kills, c.startMakeRoom(t))
	}
	all.awaitMidPlan(t)
	for _, kill := range kills {
		kill()
	}
	finished, givenUp := all[0], all[1]
	givenUp.passDeadline(t)
	kubectl := finished.node.Plugin()
	status, _ := kubectl.Try("status") // it may fail for what it finds
	for node, state := range map[string]string{finished.node.Name: "keeps it for a waiting pod", givenUp.node.Name: "is overdue"} {
		if want := fmt.Sprintf("%s: the taint %s %s", node, reservation.TaintKey, state); !strings.Contains(status, want) {
			t.Errorf("status lacks %q:\n%s", want, status)
		}
	}

	contests{finished}.killLingering()
	kubectl.Expect(makeRoomFor(finished.waiting)+" --yes", "node/"+givenUp.node.Name+" untainted", "has the node "+finished.node.Name)
	contests{finished}.expectWon(t)
	awaitUnreserved(t, givenUp.node)
	all.expectOnlyVictimsEvicted(t)
}
