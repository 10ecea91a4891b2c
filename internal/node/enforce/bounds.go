package enforce

import (
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// This file says which figures an account is held to.

// bound is a figure that an account is to stay within, and the cause of a kill above it.
type bound struct {
	cause status.KillCause
	mib   int64
}

// isLoan reports whether memory above the bound costs a process only when another pod needs it.
func (b bound) isLoan() bool { return b.cause == status.CauseLoan }

// boundsOf returns an account's bounds, lowest first. DriverHolds is set if the driver may be holding it to its limit.
// Its processes' figures can then be a little above that limit, through no fault of theirs.
func boundsOf(a *core.Account, driverHolds bool) []bound {
	booking := bound{cause: status.CauseBooking, mib: a.Booked.MiB()}
	loan := bound{cause: status.CauseLoan, mib: a.Booked.MiB()}
	limit := bound{cause: status.CauseLimit, mib: a.LimitMiB}
	limitIsBooking := a.LimitMiB > 0 && a.LimitMiB <= a.Booked.MiB()
	if driverHolds {
		limit.mib += usage.UnchargedMiB
	}
	if driverHolds && limitIsBooking {
		booking.mib += usage.UnchargedMiB
	}
	switch {
	case !a.Limited():
		return nil
	case !a.Reclaim && a.Stray:
		return []bound{{cause: status.CauseNotHeld}}
	case !a.Reclaim:
		return []bound{booking}
	case a.LimitMiB == 0:
		return []bound{loan}
	case limitIsBooking:
		return []bound{limit}
	}
	return []bound{loan, limit}
}
