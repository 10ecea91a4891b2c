package term

import (
	"regexp"
	"strings"

	"github.com/share-proxy/share-proxy/internal/lib/escape"
)

// formulaStart also looks after each semicolon, at which the spreadsheets of many countries split a line.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[=+@-])`)

// CSVText makes a cell of a text. An apostrophe goes before what a spreadsheet would take for a formula.
// The cell is always in quotes, by which a reader can tell a name such as 1e5 from a number.
func CSVText(text string) string {
	if text == "" {
		return ""
	}
	text = escape.Plain(text)
	if strings.ContainsAny(text[:1], ` "=+@-`) || strings.Contains(text, ";") { // the expression alone is slow
		text = formulaStart.ReplaceAllString(text, "$1'$2")
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
