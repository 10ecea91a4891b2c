package summary

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/escape"
)

// No real node comes near these, and sums of such figures cannot overflow.
const (
	maxBytes  = 192 << 10
	maxText   = 512
	maxOffers = 64
	maxCount  = 1 << 30
	maxMiB    = 1 << 40
)

// Text makes a vendor's words fit for a summary. One odd ID would otherwise have the whole node refused.
func Text(s string) string {
	s = escape.Plain(s)
	return strings.ToValidUTF8(s[:min(len(s), maxText)], "")
}

// Parse reads the annotation, which anyone who may write to the Node can have changed. It refuses
// what no proxy would write. The cordon's entries are an admin's own words, and pass unchecked.
func Parse(text string) (Node, error) {
	if len(text) > maxBytes {
		return Node{}, fmt.Errorf("it has %d bytes, and the most is %d", len(text), maxBytes)
	}
	var n Node
	err := json.Unmarshal([]byte(text), &n)
	switch {
	case n.Version > Version: // first, since a newer format may well fail to parse
		return Node{}, fmt.Errorf("its format has version %d, and this plugin reads %d; update the plugin", n.Version, Version)
	case err != nil:
		return Node{}, fmt.Errorf("it is not the JSON of a summary: %.120s", err.Error())
	case n.Version < 1:
		return Node{}, errors.New("it has no version")
	case len(n.Cards) > MaxCards:
		return Node{}, fmt.Errorf("it has %d cards, and the most is %d", len(n.Cards), MaxCards)
	}
	var c checker
	c.texts(n.Proxy, n.BootID, n.ConfigRevision, n.RuntimeClass, n.GPU)
	c.texts(n.FormerNames...)
	c.figures(maxCount, int64(n.Problems), int64(n.Omitted))
	if n.Pod != nil && (n.Pod.UID == "" || validation.IsDNS1123Label(n.Pod.Namespace) != nil) {
		c.fail("its pod has no UID, or no valid namespace")
	}
	for _, card := range n.Cards {
		c.card(card)
	}
	if c.err != nil {
		return Node{}, c.err
	}
	return n, nil
}

// checker keeps the first mistake that it finds.
type checker struct{ err error }

func (c *checker) card(card Card) {
	if card.ID == "" {
		c.fail("a card has no ID")
	}
	if len(card.Offers) > maxOffers {
		c.fail(fmt.Sprintf("a card has %d offers", len(card.Offers)))
	}
	c.texts(card.ID, card.Parent, card.PCIAddress, card.Product, card.Fault)
	c.figures(maxMiB, card.MemoryMiB)
	if card.Index != nil {
		c.figures(maxCount, int64(*card.Index))
	}
	for _, o := range card.Offers {
		c.texts(o.Name, o.Kind, o.Via, o.MovingTo, string(o.LimitHeldBy), o.Overuse, o.Policy)
		c.figures(maxCount, o.UnitMiB, int64(o.Slots), int64(o.Used), int64(o.Free), int64(o.MaxPerContainer), int64(o.LimitPercent))
		c.figures(maxMiB, o.UnitMiB*int64(o.Slots))
		switch {
		case o.Name == "":
			c.fail("an offer has no name")
		case o.Free > o.Slots:
			c.fail(fmt.Sprintf("%d of %d slots are said to be free", o.Free, o.Slots))
		case o.UnitMiB == 0 && (o.Kind == string(device.Memory) || o.Kind == string(device.Slices)):
			c.fail("an offer by memory has no unit")
		}
	}
}

func (c *checker) texts(texts ...string) {
	for _, text := range texts {
		if len(text) > maxText {
			c.fail(fmt.Sprintf("the text %.40q has %d bytes", text, len(text)))
		} else if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			c.fail(fmt.Sprintf("the text %.40q has control characters", text))
		}
	}
}

func (c *checker) figures(most int64, figures ...int64) {
	for _, figure := range figures {
		if figure < 0 || figure > most {
			c.fail(fmt.Sprintf("it has the impossible figure %d", figure))
		}
	}
}

func (c *checker) fail(why string) {
	if c.err == nil {
		c.err = errors.New(why)
	}
}
