//go:build wgpunext

package wgpu

// This file calls wgpu directly for what the binding does not wrap. The symbols come
// from the static library that it links, and the structs mirror its webgpu.h.

/*
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { const char *data; size_t length; } Text;
typedef struct {
	const void *next;
	uint32_t mode;
	void (*callback)(int, int, Text, void *, void *);
	void *userdata[2];
} OnError;

void wgpuDevicePushErrorScope(void *device, uint32_t filter);
uint64_t wgpuDevicePopErrorScope(void *device, OnError info);
void *wgpuDeviceCreateShaderModuleTrusted(void *device, const void *descriptor, uint64_t checks);

static void on_error(int status, int type, Text message, void *out, void *unused) {
	const int no_error = 1;
	if (type != no_error) {
		*(char **)out = memcpy(calloc(message.length + 1, 1), message.data, message.length);
	}
}

static char *pop_error(void *device) {
	char *message = NULL;
	wgpuDevicePopErrorScope(device, (OnError){.callback = on_error, .userdata = {&message}});
	return message;
}

static void *compile(void *device, _GoString_ source) {
	struct { struct { const void *next; uint32_t type; } chain; Text code; } wgsl = {
		.chain.type = 2, // WGPUSType_ShaderSourceWGSL
		.code = {_GoStringPtr(source), _GoStringLen(source)},
	};
	struct { const void *next; Text label; } descriptor = {.next = &wgsl};
	return wgpuDeviceCreateShaderModuleTrusted(device, &descriptor, 1); // WGPUShaderRuntimeChecks_BoundsChecks
}
*/
import "C"

import (
	"errors"
	"unsafe"

	"github.com/oliverbestmann/webgpu/wgpu"
)

// handle is the layout of the binding's devices and shader modules.
type handle struct {
	ref    unsafe.Pointer
	shared bool
}

// The kinds of error that a scope catches.
const (
	validation  = 1
	outOfMemory = 2
)

// catch returns the first error of a kind that a call raises. One that nothing catches
// aborts the process.
func catch(d *Device, kind C.uint32_t, call func(device unsafe.Pointer)) error {
	device := (*handle)(unsafe.Pointer(d)).ref
	C.wgpuDevicePushErrorScope(device, kind)
	call(device)
	message := C.pop_error(device)
	if message == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(message))
	return wgpu.Error{Context: "wgpu.Device", Wrapped: errors.New(C.GoString(message))}
}

// CreateBuffer also catches a lack of memory, where the binding catches only misuse.
func CreateBuffer(d *Device, descriptor *BufferDescriptor) (b *Buffer, err error) {
	if lack := catch(d, outOfMemory, func(unsafe.Pointer) { b, err = d.TryCreateBuffer(descriptor) }); lack != nil {
		b.Release()
		return nil, lack
	}
	return b, err
}

// Compile parses and checks WGSL. Indexes stay clamped, which kernels rely on at their
// edges. But loops get no guard, a 64-bit counter that would keep them from being unrolled.
func Compile(d *Device, source string) (*wgpu.ShaderModule, error) {
	var h handle
	err := catch(d, validation, func(device unsafe.Pointer) { h.ref = C.compile(device, source) })
	module := (*wgpu.ShaderModule)(unsafe.Pointer(&h))
	if err != nil {
		module.Release()
		return nil, err
	}
	return module, nil
}
