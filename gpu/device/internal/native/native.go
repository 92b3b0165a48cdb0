//go:build wgpunext

// Package native binds the Rust crate wgpu, through the library in this folder. That has f16,
// subgroups, cooperative matrices and timestamps. Build it first, with make native.
package native

/*
#cgo CFLAGS: -std=gnu23
#cgo LDFLAGS: -L${SRCDIR}/target/release -lremeanflow_wgpu
#cgo linux LDFLAGS: -lm -ldl
#cgo darwin LDFLAGS: -framework CoreFoundation -framework CoreGraphics -framework Foundation -framework Metal -framework QuartzCore -liconv -lobjc
#cgo windows LDFLAGS: -lntdll -luserenv -lws2_32 -ldbghelp -lsynchronization
#include "native.h"
*/
import "C"

import (
	_ "embed"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// Go's build cache does not look at libraries, so it would keep a binary with an outdated one.
// It does look at embedded files, and the linker drops this copy.
//
//go:embed target/release/libremeanflow_wgpu.a
var _ string

// outcomes spares each call the allocation of its message.
var outcomes = sync.Pool{New: func() any { return new(C.RmfOutcome) }}

// call runs one function of the library, and returns its outcome.
func call(f func(*C.RmfOutcome)) error {
	outcome := outcomes.Get().(*C.RmfOutcome)
	defer outcomes.Put(outcome)
	f(outcome)
	switch outcome.status {
	case C.RMF_OK:
		return nil
	case C.RMF_OUT_OF_MEMORY:
		return binding.ErrOutOfMemory
	case C.RMF_LOST:
		return fmt.Errorf("%w: %s", binding.ErrLost, C.GoString(&outcome.message[0]))
	default:
		return errors.New(C.GoString(&outcome.message[0]))
	}
}

// An object is a handle of the library.
type object struct{ handle C.RmfHandle }

func create(f func(*C.RmfOutcome) C.RmfHandle) (o object, err error) {
	err = call(func(out *C.RmfOutcome) { o.handle = f(out) })
	return o, err
}

// Release has no use for an error: the object is gone either way.
func (o object) Release() { _ = call(func(out *C.RmfOutcome) { C.rmf_release(o.handle, out) }) }

// limits are those of an adapter or a device. They include cooperative matrices if a side is given.
func (o object) limits(matrixSide int) (binding.Limits, error) {
	var l C.RmfLimits
	err := call(func(out *C.RmfOutcome) { C.rmf_limits(o.handle, &l, out) })
	if !l.matrices {
		matrixSide = 0
	}
	return binding.Limits{
		BindingBytes: int(l.binding_bytes), Bindings: int(l.bindings), WorkgroupBytes: int(l.workgroup_bytes), Invocations: int(l.invocations),
		Half: bool(l.f16), Subgroups: bool(l.subgroups), Timestamps: bool(l.timestamps),
		MatrixSide: matrixSide, MinSubgroup: int(l.min_subgroup), MaxSubgroup: int(l.max_subgroup),
	}, err
}

type adapter struct {
	object
	identity binding.Identity
	offered  binding.Limits
}

// Adapters lists those of Vulkan, Metal and Direct3D 12.
func Adapters() (all []binding.Adapter, err error) {
	handles := make([]C.RmfHandle, 64)
	var count C.size_t
	err = call(func(out *C.RmfOutcome) { count = C.rmf_adapters(&handles[0], C.size_t(len(handles)), out) })
	for _, handle := range handles[:count] {
		a := &adapter{handle: handle}
		all, err = append(all, a), errors.Join(err, a.describe())
	}
	return all, err
}

func (a *adapter) describe() (err error) {
	var id C.RmfIdentity
	if err := call(func(out *C.RmfOutcome) { C.rmf_identify(a.handle, &id, out) }); err != nil {
		return err
	}
	a.identity = binding.Identity{
		Name: C.GoString(&id.name[0]), Backend: C.GoString(&id.backend[0]), Kind: binding.Kind(id.kind), Vendor: uint32(id.vendor),
	}

	var shapes [64]C.RmfMatrixShape
	var count C.size_t
	if err := call(func(out *C.RmfOutcome) { count = C.rmf_matrix_shapes(a.handle, &shapes[0], C.size_t(len(shapes)), out) }); err != nil {
		return err
	}
	side := 0
	for _, s := range shapes[:count] {
		if s.m == s.n && s.n == s.k && (s.m == 8 || s.m == 16) { // WGSL can name no others
			side = max(side, int(s.m))
		}
	}
	a.offered, err = a.limits(side)
	return err
}

func (a *adapter) Identity() binding.Identity { return a.identity }
func (a *adapter) Limits() binding.Limits     { return a.offered }

func (a *adapter) Open(l binding.Limits) (binding.Device, error) {
	wanted := C.RmfLimits{
		binding_bytes: C.uint64_t(l.BindingBytes), bindings: C.uint32_t(l.Bindings),
		workgroup_bytes: C.uint32_t(l.WorkgroupBytes), invocations: C.uint32_t(l.Invocations),
		f16: C.bool(l.Half), subgroups: C.bool(l.Subgroups), timestamps: C.bool(l.Timestamps), matrices: l.MatrixSide > 0,
	}
	o, err := create(func(out *C.RmfOutcome) C.RmfHandle { return C.rmf_open(a.handle, &wanted, out) })
	if err != nil {
		return nil, err
	}
	granted, err := o.limits(l.MatrixSide)
	if err != nil {
		o.Release()
		return nil, err
	}
	return &device{o, granted}, nil
}

type device struct {
	object
	granted binding.Limits
}

func (d *device) Limits() binding.Limits { return d.granted }

// Release frees the device's memory even if some of its objects have not been released.
func (d *device) Release() {
	d.destroy()
	d.object.Release()
}

func (d *device) destroy() { _ = call(func(out *C.RmfOutcome) { C.rmf_destroy(d.handle, out) }) }

func (d *device) NewBuffer(size int) (binding.Buffer, error) {
	return create(func(out *C.RmfOutcome) C.RmfHandle { return C.rmf_buffer(d.handle, C.uint64_t(size), out) })
}

func bytesOf(data []byte) C.RmfBytes {
	return C.RmfBytes{data: (*C.uint8_t)(unsafe.SliceData(data)), size: C.size_t(len(data))}
}

func (d *device) Write(b binding.Buffer, offset int, data []byte) error {
	return call(func(out *C.RmfOutcome) {
		C.rmf_write(d.handle, b.(object).handle, C.uint64_t(offset), bytesOf(data), out)
	})
}

// Compile leaves out the checks that no kernel needs. Loops end by themselves, and a guard's
// 64-bit counter would keep them from being unrolled; divisors are positive constants; and
// workgroup memory is written before it is read.
func (d *device) Compile(s binding.Shader) (binding.Pipeline, error) {
	writable, checks := (*C.bool)(unsafe.SliceData(s.Writable)), C.RmfChecks{bounds: C.bool(!s.Unchecked)}
	return create(func(out *C.RmfOutcome) C.RmfHandle {
		return C.rmf_pipeline(d.handle, bytesOf([]byte(s.Name)), bytesOf([]byte(s.Source)), writable, C.size_t(len(s.Writable)), checks, out)
	})
}

func rangeOf(r binding.Range) C.RmfRange {
	return C.RmfRange{buffer: r.Buffer.(object).handle, offset: C.uint64_t(r.Offset), size: C.uint64_t(r.Size)}
}

func (d *device) Bind(p binding.Pipeline, ranges []binding.Range, g binding.Grid) (binding.Launch, error) {
	bound, grid := make([]C.RmfRange, len(ranges)), C.RmfGrid{x: C.uint32_t(g.X), y: C.uint32_t(g.Y), z: C.uint32_t(g.Z)}
	for i, r := range ranges {
		bound[i] = rangeOf(r)
	}
	return create(func(out *C.RmfOutcome) C.RmfHandle {
		return C.rmf_launch(d.handle, p.(object).handle, unsafe.SliceData(bound), C.size_t(len(bound)), grid, out)
	})
}

func handlesOf(launches []binding.Launch) (*C.RmfHandle, C.size_t) {
	handles := make([]C.RmfHandle, len(launches))
	for i, l := range launches {
		handles[i] = l.(object).handle
	}
	return unsafe.SliceData(handles), C.size_t(len(handles))
}

func (d *device) Submit(launches []binding.Launch) error {
	handles, count := handlesOf(launches)
	return call(func(out *C.RmfOutcome) { C.rmf_submit(d.handle, handles, count, out) })
}

func (d *device) Time(launches []binding.Launch) (binding.Reading, float64, error) {
	handles, count := handlesOf(launches)
	var tick C.float
	o, err := create(func(out *C.RmfOutcome) C.RmfHandle { return C.rmf_time(d.handle, handles, count, &tick, out) })
	return reading{o}, float64(tick), err
}

func (d *device) Read(r binding.Range) (binding.Reading, error) {
	o, err := create(func(out *C.RmfOutcome) C.RmfHandle { return C.rmf_read(d.handle, rangeOf(r), out) })
	return reading{o}, err
}

func (d *device) Poll() (completed int64, err error) {
	err = call(func(out *C.RmfOutcome) { completed = int64(C.rmf_poll(d.handle, out)) })
	return completed, err
}

type reading struct{ object }

func (r reading) Take(dst []byte) (done bool, err error) {
	err = call(func(out *C.RmfOutcome) {
		done = bool(C.rmf_take(r.handle, (*C.uint8_t)(&dst[0]), C.size_t(len(dst)), out))
	})
	return done, err
}
