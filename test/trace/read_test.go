package trace

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// size is that of a pod or a node. A pod with one card may ask for only some thousandths of it.
type size struct{ milliCPU, memoryMiB, cards, milliCard int64 }

func (s size) milliCards() int64 { return s.cards * s.milliCard }

func (s size) shares() bool { return s.cards > 0 && s.milliCard < 1000 }

// readSizes takes the names of the columns for cards and for thousandths. Without the latter, cards are whole.
func readSizes(dir, name, cards, milliCard string) (sizes []size, err error) {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil || len(rows) < 2 {
		return nil, fmt.Errorf("%s has no table with a header: %w", name, err)
	}
	for line, row := range rows[1:] {
		cells := map[string]string{"": "1000"}
		for i, column := range rows[0] {
			cells[column] = row[i]
		}
		var s size
		for column, field := range map[string]*int64{"cpu_milli": &s.milliCPU, "memory_mib": &s.memoryMiB, cards: &s.cards, milliCard: &s.milliCard} {
			*field, err = strconv.ParseInt(cells[column], 10, 64)
			if err != nil {
				return nil, fmt.Errorf("%s, line %d, column %s: %w", name, line+2, column, err)
			}
		}
		sizes = append(sizes, s)
	}
	return sizes, nil
}
