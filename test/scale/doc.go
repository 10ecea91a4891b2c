// Package scale runs share-proxy-controller against a stand-in API server with up to 5,000 nodes.
// It has only a benchmark, and needs Linux:
//
//	go test ./test/scale -bench . -benchtime 1x
package scale
