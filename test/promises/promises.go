// Package promises compares a program's interface with the list of all that a release has had.
package promises

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/share-proxy/share-proxy/test/testkit"
)

// Check fails for a line of the file that is not true now. An addition fails too until it is in
// the file, so that each is made on purpose. With add, it is written there.
func Check(t *testing.T, file string, now []string, add bool) {
	t.Helper()
	text, err := os.ReadFile(file)
	testkit.Must(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range promised {
		if !slices.Contains(now, line) {
			t.Errorf("lost or changed: %s", line)
		}
	}
	if add {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, now))))
		testkit.Must(t, os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o600))
		return
	}
	for _, line := range now {
		if !slices.Contains(promised, line) {
			t.Errorf("new: %s; if it is to stay for good, run this test with -promise", line)
		}
	}
}

// CommandLine has a line for each command, and for each fact about its own flags.
func CommandLine(root *cobra.Command) (lines []string) {
	for _, cmd := range root.Commands() {
		lines = append(lines, "command "+cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			line := fmt.Sprintf("flag %s --%s", cmd.Name(), f.Name)
			lines = append(lines, fmt.Sprintf("%s default %q", line, f.DefValue))
			if f.Shorthand != "" {
				lines = append(lines, line+" short -"+f.Shorthand)
			}
			for accepted := range strings.SplitSeq(f.Value.Type(), "|") {
				lines = append(lines, line+" takes "+accepted)
			}
		})
	}
	return lines
}

// JSONFields has a line for each key of a type's JSON.
func JSONFields(path string, typ reflect.Type) (lines []string) {
	switch typ.Kind() {
	case reflect.Pointer:
		return JSONFields(path, typ.Elem())
	case reflect.Slice:
		return JSONFields(path+"[]", typ.Elem())
	case reflect.Struct:
		for field := range typ.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.Anonymous {
				lines = append(lines, JSONFields(path, field.Type)...)
			} else if field.IsExported() && name != "-" {
				if lines = append(lines, JSONFields(path+"."+name, field.Type)...); options == "" {
					lines = append(lines, path+"."+name+" is always there")
				}
			}
		}
	}
	if lines == nil {
		lines = []string{path + " " + typ.String()}
	}
	return lines
}
