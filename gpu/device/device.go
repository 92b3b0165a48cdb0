// Package device is the thin layer over WebGPU: adapters, buffers, pipelines,
// submission and read-back. It hides which binding is underneath, and that
// binding's faults, from everything above.
//
// A lost device aborts the process from inside wgpu, and the binding's
// callback for it panics, so only what is on disk survives one.
package device

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/remeanflow/remeanflow/gpu/device/internal/wgpu"
)

// Limits are the bounds that a plan must keep on one device, and what it may use there.
type Limits = wgpu.Limits

// BuiltWithHalf reports whether this build can use half precision on any device.
const BuiltWithHalf = wgpu.HasHalf

// Bounds that WebGPU guarantees on every device.
const (
	Alignment   = 256   // bytes; a binding starts at a multiple of it
	MaxGridAxis = 65535 // workgroups along one axis of a dispatch
)

// ErrOutOfMemory means that an allocation failed. The device stays usable.
var ErrOutOfMemory = errors.New("out of device memory")

var errClosed = errors.New("the device is closed")

// A Device runs kernels on one adapter. It is safe for concurrent use.
type Device struct {
	info   Info
	limits Limits

	// mu covers every call into wgpu: errors are collected for a whole
	// device, so concurrent callers would receive each other's.
	mu        sync.Mutex
	adapters  adapterSet
	device    *wgpu.Device // nil once closed
	queue     *wgpu.Queue
	pipelines map[string]*pipeline // by source

	submitted Fence
	completed wgpu.Counter
	lookedAt  time.Time
	idle      time.Duration
	unflushed int // bytes written since the last submission
	allocated int // bytes in live buffers
	peak      int
	budget    int
}

// Open opens an adapter. The selector is one of:
//
//	"" or "auto"  the best GPU, or the software driver on a machine with no GPU
//	"gpu"         the best GPU
//	"cpu"         the software driver
//	a number      that entry of [Adapters]
//	other text    the first adapter whose name contains it
func Open(selector string) (*Device, error) {
	set, err := enumerate()
	var n int
	if err == nil {
		n, err = choose(set.infos, selector, set.unreachable)
	}
	if err != nil {
		set.release()
		return nil, err
	}
	limits := wgpu.Offered(set.adapters[set.places[n]])
	limits.BindingBytes, limits.Bindings = min(limits.BindingBytes, 1<<31)/Alignment*Alignment, min(limits.Bindings, 24)
	dev := wgpu.RequestDevice(set.adapters[set.places[n]], limits)
	if dev == nil {
		set.release()
		return nil, fmt.Errorf("%s refused to open", set.infos[n])
	}
	return &Device{
		info: set.infos[n], limits: limits,
		adapters: set, device: dev, queue: dev.GetQueue(),
		pipelines: map[string]*pipeline{}, completed: wgpu.NewCounter(), lookedAt: time.Now(), budget: defaultBudget(set.infos[n]),
	}, nil
}

// Info describes the adapter.
func (d *Device) Info() Info { return d.info }

// Limits returns the device's bounds.
func (d *Device) Limits() Limits { return d.limits }

// Close waits for submitted work, since releasing a busy device crashes, and
// then releases the device. Closing it again does nothing.
func (d *Device) Close() {
	_ = d.locked(func() error {
		if err := d.drain(context.Background()); err != nil {
			return err
		}
		for _, p := range d.pipelines {
			p.release()
		}
		d.queue.Release()
		d.device.Release()
		d.adapters.release()
		d.completed.Free()
		d.device = nil
		return nil
	})
}

// locked runs f with the device to itself, and turns wgpu's many-line errors
// into one line.
func (d *Device) locked(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.device == nil {
		return errClosed
	}
	err := f()
	switch {
	case err == nil || !strings.Contains(err.Error(), "wgpu."):
		return err
	case strings.Contains(err.Error(), "Not enough memory"):
		return ErrOutOfMemory
	default:
		return errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
}
