package top

import (
	"fmt"
	"math"
	"strings"
)

// gauge compares use with booking. It covers only the cards on which both are known.
type gauge struct{ usedMiB, bookedMiB float64 }

// bar draws the use within the booking as #, and the rest of the booking as dots. Use above the booking
// is + if it is all on loan, and otherwise !. It shows as empty or full only what is exactly so.
func (t Total) bar() string {
	const width = 12
	g := t.gauge
	if g.bookedMiB == 0 {
		return unknownCell
	}
	filled := width
	if g.usedMiB != g.bookedMiB {
		part := min(g.usedMiB, g.bookedMiB) / max(g.usedMiB, g.bookedMiB)
		filled = min(int(math.Ceil(part*width)), width-1)
	}
	rest := "!"
	switch {
	case g.usedMiB <= g.bookedMiB:
		rest = "."
	case t.LoanMiB > 0 && t.OverMiB == 0:
		rest = "+"
	}
	return fmt.Sprintf("[%s%s] %.0f%%", strings.Repeat("#", filled), strings.Repeat(rest, width-filled), 100*g.usedMiB/g.bookedMiB)
}
