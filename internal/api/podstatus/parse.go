package podstatus

import (
	"encoding/json"
	"errors"
	"fmt"
)

// No real pod comes near these, and sums of such figures cannot overflow.
const (
	maxBytes = 128 << 10
	maxText  = 512
	maxMiB   = 1 << 40
	maxShare = 1 << 10
	maxPods  = 1 << 10
)

// ErrCopied is the error for an annotation that was written for another pod, as when a pod is made from another's YAML.
var ErrCopied = errors.New("it was copied from another pod")

// Parse reads the annotation of the pod with that UID. Whoever creates a pod can give it any annotation,
// so this refuses what no proxy would write. Its texts can still have control characters.
func Parse(text, uid string) (Pod, error) {
	if len(text) > maxBytes {
		return Pod{}, fmt.Errorf("it has %d bytes, and the most is %d", len(text), maxBytes)
	}
	var p Pod
	err := json.Unmarshal([]byte(text), &p)
	switch {
	case p.Version > Version: // first, since a newer format may well fail to parse
		return Pod{}, fmt.Errorf("its format has version %d, and this plugin reads %d; update the plugin", p.Version, Version)
	case err != nil:
		return Pod{}, fmt.Errorf("it is not the JSON that a proxy writes: %.120s", err.Error())
	case p.Version < 1:
		return Pod{}, errors.New("it has no version")
	case p.UID == "" || p.UID != uid:
		return Pod{}, ErrCopied
	case len(p.Cards) > MaxCards:
		return Pod{}, fmt.Errorf("it has %d cards, and the most is %d", len(p.Cards), MaxCards)
	}
	for _, c := range p.Cards {
		if err := c.check(); err != nil {
			return Pod{}, err
		}
	}
	return p, nil
}

func (c Card) check() error {
	for _, text := range []string{c.ID, c.Product, c.Resource, string(c.LimitHeldBy)} {
		if len(text) > maxText {
			return fmt.Errorf("the text %.40q has %d bytes", text, len(text))
		}
	}
	for _, mib := range []*int64{c.BookedMiB, &c.LimitMiB, c.UsedMiB, c.PeakMiB, &c.LoanMiB} {
		if mib != nil && (*mib < 0 || *mib > maxMiB) {
			return fmt.Errorf("it has the impossible figure %d", *mib)
		}
	}
	switch {
	case c.ID == "":
		return errors.New("a card has no ID")
	case c.Share < 0 || c.Share > maxShare:
		return fmt.Errorf("it has the impossible share %g", c.Share)
	case c.SharedBy < 0 || c.SharedBy > maxPods:
		return fmt.Errorf("a claim is said to have %d pods", c.SharedBy)
	case c.IdleSince != nil && c.Active:
		return errors.New("it calls the pod both idle and active")
	case c.IdleSince != nil && c.IdleSince.Unix() <= 0:
		return fmt.Errorf("it has the impossible time %v", c.IdleSince)
	}
	return nil
}
