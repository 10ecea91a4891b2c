//go:build linux && !cgo

package main

import "github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"

func setLimit(string, string, uint64) error { return nvmllib.ErrNoSupport }

func readLimit(string, string) (driverLimit, error) { return driverLimit{}, nvmllib.ErrNoSupport }
