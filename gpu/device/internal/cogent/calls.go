//go:build !wgpunext

package cogent

// This file calls wgpu directly where the binding's own wrappers corrupt
// memory. The symbols come from the static library that the binding links,
// and the structs mirror its webgpu.h. Run the device's tests under GOGC=1
// and MALLOC_PERTURB_=85 after any change: the race detector and cgocheck see
// none of these faults.

/*
#cgo CFLAGS: -std=gnu23
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { const void *next; uint32_t type; } Chain;

void *wgpuCreateInstance(const void *descriptor);
void wgpuAdapterRequestDevice(void *adapter, const void *descriptor,
	void (*callback)(int, void *, const char *, void *), void *userdata);
void wgpuBufferMapAsync(void *buffer, uint32_t mode, size_t offset, size_t size,
	void (*callback)(int, void *), void *userdata);
void wgpuQueueOnSubmittedWorkDone(void *queue, void (*callback)(int, void *), void *userdata);

static void *create_instance() {
	struct {
		Chain chain;
		uint32_t backends, flags, dx12_compiler, gles_version;
		const char *dxil_path, *dxc_path;
	} extras = {
		.chain.type = 0x00030006,                    // WGPUSType_InstanceExtras
		.backends = (1 << 0) | (1 << 2) | (1 << 3),  // Vulkan, Metal, Direct3D 12
	};
	const void *descriptor = &extras;
	return wgpuCreateInstance(&descriptor);
}

static void on_device(int status, void *device, const char *message, void *out) {
	*(void **)out = status == 0 ? device : nullptr;
}

static void *request_device(void *adapter, uint64_t binding_bytes, uint32_t bindings, uint32_t workgroup_bytes) {
	struct {
		const void *next;
		uint32_t a[11], storage_buffers, b[2];
		uint64_t uniform_binding_size, storage_binding_size;
		uint32_t c[3];
		uint64_t buffer_size;
		uint32_t d[6], workgroup_storage_size, e[5];
	} limits;
	memset(&limits, 0xff, sizeof limits); // all ones asks for the default
	limits.next = nullptr;
	limits.storage_buffers = bindings;
	limits.storage_binding_size = limits.buffer_size = binding_bytes;
	limits.workgroup_storage_size = workgroup_bytes;

	const void *descriptor[12] = {[4] = &limits}; // requiredLimits; all else is null
	void *device = nullptr;
	wgpuAdapterRequestDevice(adapter, descriptor, on_device, &device);
	return device;
}

typedef struct { atomic_llong succeeded, failed; } Counter;

static void count(int status, void *userdata) {
	Counter *c = userdata;
	atomic_fetch_add(status == 0 ? &c->succeeded : &c->failed, 1);
}

static Counter *new_counter() { return calloc(1, sizeof(Counter)); }
static long long succeeded(Counter *c) { return atomic_load(&c->succeeded); }
static long long failed(Counter *c) { return atomic_load(&c->failed); }
static void count_map(Counter *c, void *buffer, size_t size) { wgpuBufferMapAsync(buffer, 1, 0, size, count, c); }
static void count_work(Counter *c, void *queue) { wgpuQueueOnSubmittedWorkDone(queue, count, c); }
*/
import "C"

import (
	"unsafe"

	"github.com/cogentcore/webgpu/wgpu"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// The binding's objects are one C handle, or the device's handle and their own.
type (
	handle      struct{ ref unsafe.Pointer }
	childHandle struct{ device, ref unsafe.Pointer }
)

// createInstance replaces wgpu.CreateInstance, which passes uninitialised
// memory when it has a descriptor, and without one also probes OpenGL, which
// can abort and is chosen silently when Vulkan is missing.
func createInstance() *wgpu.Instance {
	wgpu.SetLogLevel(wgpu.LogLevelError)
	return (*wgpu.Instance)(unsafe.Pointer(&handle{C.create_instance()}))
}

// requestDevice replaces Adapter.RequestDevice, which leaves one of the limits
// that it asks for uninitialised. It returns nil if the adapter refuses.
func requestDevice(adapter *wgpu.Adapter, limits binding.Limits) *wgpu.Device {
	ref := C.request_device((*handle)(unsafe.Pointer(adapter)).ref,
		C.uint64_t(limits.BindingBytes), C.uint32_t(limits.Bindings), C.uint32_t(limits.WorkgroupBytes))
	if ref == nil {
		return nil
	}
	return (*wgpu.Device)(unsafe.Pointer(&handle{ref}))
}

// A counter counts wgpu's callbacks, in C memory. The binding's MapAsync and
// OnSubmittedWorkDone leave C a pointer that Go's collector frees.
type counter struct{ c *C.Counter }

// newCounter starts at zero.
func newCounter() counter { return counter{C.new_counter()} }

// free frees a counter that has no callback outstanding.
func (c counter) free() { C.free(unsafe.Pointer(c.c)) }

// counts returns the callbacks so far.
func (c counter) counts() (succeeded, failed int64) {
	return int64(C.succeeded(c.c)), int64(C.failed(c.c))
}

// countMap maps the start of a buffer for reading, and counts when that is done.
func (c counter) countMap(buffer *wgpu.Buffer, size int) {
	C.count_map(c.c, (*childHandle)(unsafe.Pointer(buffer)).ref, C.size_t(size))
}

// countWork counts when all that has been submitted so far is done.
func (c counter) countWork(queue *wgpu.Queue) {
	C.count_work(c.c, (*childHandle)(unsafe.Pointer(queue)).ref)
}
