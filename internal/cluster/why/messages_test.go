package why

import "testing"

func TestReadSchedulerMessage(t *testing.T) {
	asks := []ask{{name: "x/a"}, {name: "x/b"}}
	for name, tc := range map[string]struct {
		message string
		want    shortage
	}{
		"other resources do not count":      {message: "0/2 nodes are available: 2 Insufficient cpu."},
		"a node may lack both names":        {message: "2 Insufficient x/a, 3 Insufficient x/b.", want: shortage{nodes: 3}},
		"claims fail on other nodes":        {message: "2 Insufficient x/a, 7 cannot allocate all claims.", want: shortage{nodes: 9, claimsFailed: true}},
		"the part on preemption is skipped": {message: "1 Insufficient x/a. preemption: 5 Insufficient x/a.", want: shortage{nodes: 1}},
	} {
		if got := readSchedulerMessage(tc.message, asks); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestReadKubeletMessage(t *testing.T) {
	for message, want := range map[string]kubeletFailure{
		"share-proxy refused 4 of x/a [no_room]: full": {code: "no_room", quotesProxy: true, namesOurResource: true},
		"share-proxy refused 4 of x/b: [full]":         {quotesProxy: true},
		"DRA driver share-proxy.io is not registered":  {namesOurDriver: true},
		"DRA driver example.com is not registered":     {namesOtherDriver: true},
		"ErrImagePull": {},
	} {
		if got := readKubeletMessage(message, []ask{{name: "x/a"}}, []string{"example.com"}); got != want {
			t.Errorf("%q gives %+v, want %+v", message, got, want)
		}
	}
}
