package offers

import (
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

func TestAReservedNodeIsNeverTolerated(t *testing.T) {
	only := node("a", freeShared)
	only.Spec.Taints = append(only.Spec.Taints, reservation.Taint("another-pod"))
	pod, _ := decode(t, report(t, only).Resources[0].Manifest)
	if len(pod.Spec.Tolerations) > 0 {
		t.Errorf("the pod tolerates %v", pod.Spec.Tolerations)
	}
}
