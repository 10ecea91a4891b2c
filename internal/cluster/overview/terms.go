package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api/summary"
)

// termTitles head the last columns of a table. Each is shown only if some offer has that setting.
var termTitles = []string{"LIMIT", "OVERUSE", "POLICY"}

// configTitle heads the revisions of the nodes' configs, which earlier proxies do not give.
const configTitle = "CONFIG"

// termCells gives a name's cells in those columns. Where the cards differ, a cell lists each value.
func termCells(cards []summary.Card, name string) []string {
	var limits, overuses, policies []string
	for _, card := range cards {
		for _, o := range card.Offers {
			if o.Name != name || o.Kind == summary.Retired {
				continue
			}
			limit := "-"
			if o.LimitPercent > 0 {
				limit = fmt.Sprintf("%d%% (%s)", o.LimitPercent, o.LimitHeldBy)
			}
			limits = append(limits, limit)
			overuses = append(overuses, cmp.Or(o.Overuse, "-"))
			policies = append(policies, cmp.Or(o.Policy, "-"))
		}
	}
	return []string{distinct(limits), distinct(overuses), distinct(policies)}
}

func distinct(values []string) string {
	slices.Sort(values)
	return cmp.Or(strings.Join(slices.Compact(values), ","), "-")
}

// dropUnusedColumns removes the columns of terms and of revisions that say nothing. The first row has the titles.
func dropUnusedColumns(rows [][]string) [][]string {
	for _, title := range slices.Concat(termTitles, []string{configTitle}) {
		column := slices.Index(rows[0], title)
		if column < 0 || slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "-" }) {
			continue
		}
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return rows
}
