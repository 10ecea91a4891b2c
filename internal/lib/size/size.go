// Package size reads the amounts of memory that users write, whether in a file or in a flag.
package size

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// quantity matches a Kubernetes quantity, and also the "16 GiB" of data sheets and nvidia-smi.
// It leaves out exponents, on which parsing a quantity can spend minutes.
var quantity = regexp.MustCompile(`^(\+?[\d.]{1,40}) ?(?:([KMGTP]i)B?|([mkMGTP]))?$`)

// ParseMiB returns a size in MiB, rounded down, and whether it was a whole number of them.
func ParseMiB(text string) (mib int64, whole bool, err error) {
	if m := quantity.FindStringSubmatch(strings.TrimSpace(text)); m != nil {
		q, err := resource.ParseQuantity(m[1] + m[2] + m[3])
		if err == nil && q.CmpInt64(1<<20) >= 0 && q.CmpInt64(1<<50) <= 0 {
			return q.Value() >> 20, q.Value()%(1<<20) == 0, nil
		}
	}
	return 0, false, fmt.Errorf("%.80q is not a size from 1Mi to 1024Ti; write it with a unit, as in 16Gi or 512Mi; "+
		"GB and MB are refused, since people mean different sizes by them", text)
}
