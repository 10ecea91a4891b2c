package claimtemplate

import (
	"regexp"
	"testing"
)

func TestParseAndPatternAgreeOnWhichNamesAreOurs(t *testing.T) {
	const class = "share-proxy.a.io.mem"
	ofClass := regexp.MustCompile(Pattern(class))
	for name, want := range map[string]Request{
		class + ".10240mib.v1":          {Class: class, MiB: 10240},
		class + ".999999999999mib.v1":   {Class: class, MiB: 999999999999},
		class + ".2.1mib.v1":            {Class: class + ".2", MiB: 1},
		"share-proxy.a-io.mem.1mib.v1":  {Class: "share-proxy.a-io.mem", MiB: 1},
		class + ".9999999999999mib.v1":  {},
		class + ".0mib.v1":              {},
		class + ".01mib.v1":             {},
		class + ".1mib.v2":              {},
		class + ".1mib.v1.copy":         {},
		"gpu.example.com.10240mib.v1":   {},
		"old." + class + ".10240mib.v1": {},
		"":                              {},
	} {
		if got, ok := Parse(name); got != want || ok != (want != Request{}) {
			t.Errorf("Parse(%q) = %v, %t; want %v", name, got, ok, want)
		}
		if got := ofClass.MatchString(name); got != (want.Class == class) {
			t.Errorf("that the class's pattern matches %q is %t", name, got)
		}
	}
}
