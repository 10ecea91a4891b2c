//go:build linux

package main

import "fmt"

const cudaLibrary = "libcuda.so.1"

// outOfMemory is CUDA's answer both on a full device and above a limit.
const outOfMemory = 2

// cudaFailure is what the allocator reports if the driver does not let it do a step.
type cudaFailure struct {
	NoLibrary bool
	// Code is CUDA's number for the error, or 0 if no call was made.
	Code int
	Text string
}

// Error adds the likely cause and its fix.
func (f *cudaFailure) Error() string { return f.Text + "; " + f.advice() }

func (f *cudaFailure) advice() string {
	const (
		stubLibrary       = 34
		deviceUnavailable = 46
		noDevice          = 100
		invalidDevice     = 101
		systemNotReady    = 802
		driverMismatch    = 803
		notCompatible     = 804
	)
	if f.NoLibrary {
		return "add the directory of the driver's " + cudaLibrary + " to LD_LIBRARY_PATH, or in a container add compute to NVIDIA_DRIVER_CAPABILITIES"
	}
	switch f.Code {
	case outOfMemory:
		return fmt.Sprintf("the device is too full for a context and %d MiB, so end a process on it, or come back when it has room", allocatedMiB)
	case deviceUnavailable, invalidDevice:
		return "its compute mode may be exclusive or prohibited (see nvidia-smi -q -d COMPUTE), so wait until it is free, " +
			"or set the default mode, which sharing needs too"
	case noDevice:
		return "CUDA does not see the device, so let this user open /dev/nvidia*, and for MIG /dev/nvidia-caps/*"
	case systemNotReady:
		return "on a machine with NVSwitch, start nvidia-fabricmanager"
	case 0, stubLibrary, driverMismatch, notCompatible:
		return "this " + cudaLibrary + " is not the running driver's, so take CUDA's stubs and compat directories out of LD_LIBRARY_PATH, " +
			"or reboot if the driver was upgraded"
	}
	return "check that the module nvidia_uvm is loaded and that this user may open /dev/nvidia-uvm, and see dmesg"
}
