package rename_test

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

func TestRulesTakeTheLimitLabelFromTheFacts(t *testing.T) {
	type devices = []rename.Device
	const key = "share-proxy.io/memory-limit"
	const limited, fallback, withheld = "a.com/limited", "a.com/fallback", ""
	able := t4
	able.Facts.DriverLimits = true
	other := func(id string) rename.Device { return rename.Device{Resource: "z.com/other", ID: id} }
	nic, faulty, gone := other("0000:09:00.0"), other("GPU-z"), arc
	nic.Facts = rename.Facts{PCIAddress: nic.ID, NotGPU: true, WhyNoLimit: "it has no region"}
	faulty.Faulty = true
	gone.Gone = true
	for name, tc := range map[string]struct {
		nodes   string
		labels  labels
		devices devices
		// want is the name under which the first device is offered.
		want, problem string
	}{
		"the Node does not have it yet":    {key + "=driver", labels{}, devices{able}, limited, ""},
		"the Node is not even read":        {key + "=driver", nil, devices{able}, limited, ""},
		"the Node's own is out of date":    {key + "=driver", labels{key: "driver"}, devices{t4}, fallback, ""},
		"other labels still count":         {key + ",pool=a", labels{"pool": "b"}, devices{able}, fallback, ""},
		"and must still be read":           {key + ",pool=a", nil, devices{able}, withheld, "have not been read"},
		"a rule can ask for its absence":   {"!" + key, labels{}, devices{able}, fallback, ""},
		"one card cannot":                  {key, labels{}, devices{able, arc}, fallback, ""},
		"a MIG device cannot":              {key, labels{}, devices{able, mig}, fallback, ""},
		"NVML is yet to answer":            {key, labels{}, devices{unread}, withheld, key + " is unknown, because NVML"},
		"which leaves its absence open":    {"!" + key, labels{}, devices{unread}, withheld, key + " is unknown"},
		"sysfs is yet to show AMD's":       {key, labels{}, devices{other("0000:03:00.0")}, withheld, "sysfs has not shown a device of z.com/other"},
		"or a partition":                   {key, labels{}, devices{other("amdgpu_xcp_1")}, withheld, "privileged"},
		"or Intel's, beside a known card":  {key, labels{}, devices{able, other("card0-0")}, withheld, "sysfs has not shown"},
		"a card that cannot ends the wait": {key, labels{}, devices{unread, arc}, fallback, ""},
		"so does another label":            {key + ",pool=a", labels{}, devices{unread}, fallback, ""},
		"a generic device never has facts": {key, labels{}, devices{other("da39a3ee")}, fallback, ""},
		"only cards count":                 {key, labels{}, devices{able, nic, other("da39a3ee")}, limited, ""},
		"a lost card stops no other":       {key, labels{}, devices{able, faulty, gone}, limited, ""},
	} {
		t.Run(name, func(t *testing.T) {
			config := `{from: "*", nodes: "` + tc.nodes + `", offer: [{name: ` + limited + `}]}, {from: "*", offer: [{name: ` + fallback + `}]}`
			for _, a := range rename.Assign(rules(t, config), tc.labels, tc.devices) {
				if a.ID != tc.devices[0].ID {
					continue
				}
				got := withheld
				if len(a.Offers) > 0 {
					got = a.Offers[0].Name
				}
				problems := strings.Join(a.Problems, "\n")
				if got != tc.want || !strings.Contains(problems, tc.problem) || (problems == "") != (tc.problem == "") {
					t.Errorf("got %q with problems %q, want %q with %q", got, problems, tc.want, tc.problem)
				}
			}
		})
	}
}
