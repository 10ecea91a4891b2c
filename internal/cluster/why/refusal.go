package why

import (
	"strings"

	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// refusal explains why a pod did not get its devices.
type refusal struct {
	message, fix string
	// needsNewPod adds to the fix how to get a new pod, which may be given another card.
	needsNewPod bool
}

// refusalsByCode explains each reason code of the proxy.
var refusalsByCode = map[replicas.Reason]refusal{
	replicas.NoRoom: {
		message:     "Other pods took the room while it was being scheduled",
		needsNewPod: true,
	},
	replicas.InUse: {
		message:     "Another kind of use took the card while it was being scheduled",
		needsNewPod: true,
	},
	replicas.TooMany: {
		message: "A container asks for more than maxPerContainer allows",
		fix:     "Lower the request, or its replacement is refused too.",
	},
	replicas.NotDistinct: {
		message: "Too few different cards had a free slot (requireDistinct)",
		fix:     "Ask for fewer, or create the pod again when more cards are free.",
	},
	replicas.NotListed: {
		message:     "Its slot had just been withdrawn",
		needsNewPod: true,
	},
	replicas.Unhealthy: {
		message:     "Its card is faulty",
		needsNewPod: true,
	},
	replicas.Cordoned: {
		message:     "Its card had just been cordoned",
		needsNewPod: true,
	},
	replicas.VendorAway: {
		message: "The vendor's plugin was down",
		fix:     "Check the vendor's container in the proxy's pod, then create the pod again.",
	},
	replicas.VendorError: {
		message:     "The vendor's plugin refused the device",
		fix:         "See the vendor's log.",
		needsNewPod: true,
	},
	replicas.VendorTimeout: {
		message:     "The vendor's plugin did not answer in time",
		fix:         "See the vendor's log.",
		needsNewPod: true,
	},
	replicas.HoldsUnknown: {
		message: "The proxy could not read what other pods hold",
		fix:     "See kubectl share-proxy status NODE.",
	},
	replicas.LimitNotSet: {
		message: "The proxy could not put its memory limit in force",
		fix:     "See kubectl share-proxy status NODE.",
	},
	replicas.ReplyClash: {
		message: "Two of the vendor's replies, or a reply and the offer's env, set one thing differently",
		fix:     "Change the offer's env, or ask for devices of one plugin.",
	},
}

// limitJustAdded is what [replicas.LimitNotSet] means at admission. At any other time the container only waits.
var limitJustAdded = refusal{
	message:     "Its offer had just been given a memory limit",
	needsNewPod: true,
}

// The refusals that have no code, or an unknown one.
var (
	refusedByProxy = refusal{
		message: "share-proxy refused it",
		fix:     "Follow the kubelet's message.",
	}
	proxyUnreachable = refusal{
		message: "The kubelet could not reach share-proxy",
		fix:     "Check the proxy's pod on that node. The kubelet tries again within 90 s.",
	}
	claimNotPrepared = refusal{
		message: "Its claim on share-proxy's devices could not be prepared",
		fix:     "Follow the kubelet's message, and see kubectl share-proxy status NODE.",
	}
	tooFewHealthy = refusal{
		message:     "The kubelet found too few healthy devices, as after a race for a card, a restart of the proxy or a reboot",
		needsNewPod: true,
	}
)

// fixFor takes whether the pod has failed its admission. One that has not stays, until it is deleted.
func (r refusal) fixFor(rejected bool) string {
	if !r.needsNewPod {
		return r.fix
	}
	newPod := "Delete the pod and create it again."
	if rejected {
		newPod = "Create the pod again; a Deployment or Job does that by itself."
	}
	return strings.TrimSpace(r.fix + " " + newPod)
}
