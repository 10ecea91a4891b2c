// Package trace replays a production trace of GPU pods through the proxy's placement and the planner.
// It has only a benchmark, which needs the trace's folder:
//
//	go test ./test/trace -bench . -benchtime 10x -timeout 60m -folder DIR
package trace
