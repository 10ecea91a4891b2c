package enforce

import (
	"fmt"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
)

// This file has the texts of the Events. A pod's Event names no other pod, which may be another tenant's.

func (o *overuse) figures(verb string) string {
	who := "This pod"
	if len(o.account.Members) > 1 {
		who = "Together with the pods that share its claim, this pod"
	}
	use := fmt.Sprintf("%s %s %d MiB of %s", who, verb, o.usedMiB, o.card.First.ID)
	switch {
	case o.account.Stray:
		return use + ", a card that it does not hold"
	case o.bound.cause == status.CauseLimit:
		return fmt.Sprintf("%s and has booked %d MiB, with a limit of %d MiB", use, o.account.Booked.MiB(), o.account.LimitMiB)
	}
	return fmt.Sprintf("%s and has booked %d MiB", use, o.account.Booked.MiB())
}

func (o *overuse) warningText() string {
	text := o.figures("uses") + ", so other pods can run out of memory there"
	if o.doubt != "" {
		text += ". Those figures are not certain: " + o.doubt
	}
	return text
}

func (o *overuse) loanText() string {
	return fmt.Sprintf("%s, so %d MiB are on loan. If another pod needs its own booking there, or has less than %d MiB "+
		"in which to begin, share-proxy kills this pod's largest process", o.figures("uses"), o.loanMiB(), beginMiB)
}

func (o *overuse) killText() string {
	text := o.figures("used")
	if o.recall != nil {
		s := o.recall.shortage
		purpose := "to be able to begin"
		if s.working {
			purpose = "of its own booking"
		}
		text += fmt.Sprintf(". Another pod needed %d MiB %s there and only %d MiB were free", s.needMiB, purpose, s.freeMiB)
	}
	text += fmt.Sprintf(", so share-proxy killed the largest process there, %q (PID %d on the node)", o.victim.Process.Command, o.victim.PID)
	if o.recall != nil && o.recall.unordered {
		text += ". The proxy did not know every borrower's priority, which takes the Pod watch"
	}
	return text
}

// advice says what would help. Only a memory offer puts all that a container asks for on one card.
func (o *overuse) advice() string {
	switch {
	case o.account.Stray:
		return "Have the program use only the cards that the pod was given"
	case o.account.Kind == device.Memory:
		return fmt.Sprintf("Ask for more of %s, or cap the program's GPU memory", o.account.Name)
	}
	return fmt.Sprintf("Cap the program's GPU memory, or ask for a resource that books more of one card. "+
		"More of %s does not help, since the replicas can be on different cards", o.account.Name)
}
