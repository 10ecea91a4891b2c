//go:build linux && cgo

package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

// Go cannot call a C function through a pointer, so each signature has a function here.
static int call_plain(void *f) { return ((int (*)(void))f)(); }
static int call_init(void *f) { return ((int (*)(unsigned))f)(0); }
static int call_device(void *f, int *device) { return ((int (*)(int *, int))f)(device, 0); }
static int call_retain(void *f, uintptr_t *context, int device) { return ((int (*)(void **, int))f)((void **)context, device); }
static int call_use(void *f, uintptr_t context) { return ((int (*)(void *))f)((void *)context); }
static int call_alloc(void *f, uint64_t *address, size_t n) { return ((int (*)(uint64_t *, size_t))f)(address, n); }
static int call_fill(void *f, uint64_t address, size_t n) { return ((int (*)(uint64_t, unsigned char, size_t))f)(address, 1, n); }
static int call_info(void *f, size_t *left, size_t *total) { return ((int (*)(size_t *, size_t *))f)(left, total); }
static const char *call_name(void *f, int code) {
	const char *name = NULL;
	return f && ((int (*)(int, const char **))f)(code, &name) == 0 ? name : NULL;
}
*/
import "C"

import (
	"cmp"
	"fmt"
	"time"
	"unsafe"
)

// cuda is the driver's own library, which needs no toolkit. Its context belongs to the thread that opened it.
type cuda struct{ library unsafe.Pointer }

// openCUDA makes a context on the first device in CUDA_VISIBLE_DEVICES.
func openCUDA() (cuda, *cudaFailure) {
	name := C.CString(cudaLibrary)
	defer C.free(unsafe.Pointer(name))
	c := cuda{C.dlopen(name, C.RTLD_NOW)}
	if c.library == nil {
		return c, &cudaFailure{NoLibrary: true, Text: C.GoString(C.dlerror())}
	}
	var device C.int
	var context C.uintptr_t
	return c, c.run(
		cudaCall{"cuInit", func(f unsafe.Pointer) C.int { return C.call_init(f) }},
		cudaCall{"cuDeviceGet", func(f unsafe.Pointer) C.int { return C.call_device(f, &device) }},
		cudaCall{"cuDevicePrimaryCtxRetain", func(f unsafe.Pointer) C.int { return C.call_retain(f, &context, device) }},
		cudaCall{"cuCtxSetCurrent", func(f unsafe.Pointer) C.int { return C.call_use(f, context) }},
	)
}

// allocate takes memory for good, and fills it at least once and for as long as work. It leaves the card idle.
func (c cuda) allocate(mib int64, work time.Duration) *cudaFailure {
	var address C.uint64_t
	size := C.size_t(mib << 20)
	failure := c.run(cudaCall{"cuMemAlloc_v2", func(f unsafe.Pointer) C.int { return C.call_alloc(f, &address, size) }})
	for begun, done := time.Now(), false; failure == nil && !done; done = time.Since(begun) >= work {
		failure = c.run(
			cudaCall{"cuMemsetD8_v2", func(f unsafe.Pointer) C.int { return C.call_fill(f, address, size) }},
			cudaCall{"cuCtxSynchronize", func(f unsafe.Pointer) C.int { return C.call_plain(f) }},
		)
	}
	return failure
}

// totalMiB is the device's size as this process sees it, or 0 if CUDA does not say.
func (c cuda) totalMiB() int64 {
	var free, total C.size_t
	if c.run(cudaCall{"cuMemGetInfo_v2", func(f unsafe.Pointer) C.int { return C.call_info(f, &free, &total) }}) != nil {
		return 0
	}
	return int64(total >> 20)
}

type cudaCall struct {
	name string
	call func(function unsafe.Pointer) C.int
}

// run stops at the first call that fails.
func (c cuda) run(calls ...cudaCall) *cudaFailure {
	for _, each := range calls {
		function := c.lookUp(each.name)
		if function == nil {
			return &cudaFailure{Text: cudaLibrary + " has no " + each.name}
		}
		if code := each.call(function); code != 0 {
			return &cudaFailure{Code: int(code), Text: fmt.Sprintf("%s answers %s (%d)", each.name, c.errorName(code), code)}
		}
	}
	return nil
}

func (c cuda) lookUp(function string) unsafe.Pointer {
	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))
	return C.dlsym(c.library, name)
}

func (c cuda) errorName(code C.int) string {
	name := C.call_name(c.lookUp("cuGetErrorName"), code)
	return cmp.Or(C.GoString(name), "an error")
}
