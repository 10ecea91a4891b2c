//go:build linux && !cgo

package main

import "time"

// cuda needs cgo.
type cuda struct{}

func openCUDA() (cuda, *cudaFailure) {
	return cuda{}, &cudaFailure{NoLibrary: true, Text: "gpu-check was built without cgo"}
}

func (cuda) allocate(int64, time.Duration) *cudaFailure { return nil }

func (cuda) totalMiB() int64 { return 0 }
