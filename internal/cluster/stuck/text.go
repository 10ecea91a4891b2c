package stuck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/lib/escape"
)

// mostListed keeps the advice on the screen.
const mostListed = 50

// Text names the pods, and says what to do about them. It has one line for each warning, since Helm 4 prints line breaks as \n.
func (r Report) Text() string {
	text := warning("Without share-proxy, these pods with DRA devices stay Terminating when they are deleted", r.withClaims,
		"Install the release again, delete them, and then uninstall it. Or delete them, and once their containers have stopped, do so again with --force.")
	text += warning("These pods on shared cards or on share-proxy's own names run on, but cannot restart a container", r.onOwnNames,
		"Delete them before you deploy the vendor's own plugin, which would give their cards to other pods.")
	text += warning("These nodes have no summary, so only their pods with DRA devices were looked for", r.unknownNodes,
		"Delete their pods on shared cards before you deploy the vendor's own plugin.")
	text += warning("Not every pod could be checked", r.unread,
		"Pods with DRA devices stay Terminating without share-proxy, and pods on its own names cannot restart a container.")
	return cmp.Or(text, "No pod depends on share-proxy.\n")
}

// warning is empty if there are no items.
func warning(title string, items []string, advice string) string {
	if len(items) == 0 {
		return ""
	}
	items = slices.Sorted(slices.Values(items))
	list := strings.Join(items[:min(len(items), mostListed)], ", ")
	if len(items) > mostListed {
		list += fmt.Sprintf(" and %d more", len(items)-mostListed)
	}
	return fmt.Sprintf("WARNING: %s: %s. %s\n", title, escape.Plain(list), advice)
}
