package reload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
)

// CheckReplaces refuses a config that has warnings and would stop sharing under a name of the one
// before it. NVIDIA's format skips a misspelt key, so that is what a typo looks like.
func CheckReplaces(before, next *config.Config) error {
	if len(next.Warnings) == 0 {
		return nil
	}
	kept := offeredNames(next)
	for _, name := range offeredNames(before) {
		if !slices.Contains(kept, name) {
			return fmt.Errorf("the config has warnings, and would drop the rule for %s; mend these first:\n%s",
				name, strings.Join(next.Warnings, "\n"))
		}
	}
	return nil
}

func offeredNames(cfg *config.Config) (names []string) {
	for _, r := range cfg.Rules {
		for _, o := range r.Offers {
			names = append(names, cmp.Or(o.Name, strings.Join(r.From, ", ")))
		}
	}
	return names
}
