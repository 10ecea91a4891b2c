package replicas

import "github.com/share-proxy/share-proxy/internal/device"

// card is the devices that a vendor's own sharing has made of one piece of hardware.
type card struct {
	// shares has them all, and open those that are offered or could be.
	shares, open []int
}

func (l *layout) findCards() {
	l.cards = map[string]*card{}
	for i, d := range l.devices {
		id, isShare := device.CardID(d.ID)
		if !isShare {
			continue
		}
		if l.cards[id] == nil {
			l.cards[id] = &card{}
		}
		c := l.cards[id]
		c.shares = append(c.shares, i)
		if !d.Gone && d.ShareOf == "" {
			c.open = append(c.open, i)
		}
	}
}

// cardOf returns the card that a vendor's ID or a slot's is on, if a vendor lists shares of it.
func (l *layout) cardOf(id string) *card {
	if len(l.cards) == 0 {
		return nil
	}
	if base, _, ok := splitID(id); ok {
		id = base
	}
	id, _ = device.CardID(id)
	return l.cards[id]
}

// sharesOffered returns the number of shares in which a device's card is on offer. It is 1 for a
// device that stands for a whole card.
func (l *layout) sharesOffered(dev int) int {
	if id, isShare := device.CardID(l.devices[dev].ID); isShare {
		return max(1, len(l.cards[id].open))
	}
	return 1
}

// siblings returns the other devices of a hold's card that must make room for it. The vendor's
// shares may run side by side, so one of those takes nothing from the rest.
func (l *layout) siblings(u use, places []place) (devices []int) {
	c := l.cardOf(u.placedID())
	if c == nil || (len(c.open) > 1 && u.isVendorShare()) {
		return nil
	}
	for _, dev := range c.open {
		if l.concerns(*u.Hold, dev) && !onDevice(places, dev) {
			devices = append(devices, dev)
		}
	}
	return devices
}

func (u use) isVendorShare() bool {
	_, isShare := device.CardID(u.ID)
	return isShare && u.unitMiB+u.sliceMiB == 0 && !u.WholeCard
}
