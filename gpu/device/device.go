// Package device is the thin layer over WebGPU: adapters, buffers, pipelines,
// submission and read-back. It hides which binding is underneath, and that
// binding's faults, from everything above.
//
// Only what is on disk survives a lost device. With the tag wgpunext every call then
// returns [ErrLost]. The portable binding aborts the process instead.
package device

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// Limits are the bounds that a plan must keep on one device, and what it may use there.
type Limits = binding.Limits

// Bounds that WebGPU guarantees on every device.
const (
	Alignment   = 256   // bytes; a binding starts at a multiple of it
	MaxGridAxis = 65535 // workgroups along one axis of a dispatch
)

var (
	// ErrOutOfMemory means that an allocation failed. The device stays usable.
	ErrOutOfMemory = binding.ErrOutOfMemory
	// ErrLost means that the driver has given the device up, with everything on it.
	ErrLost = binding.ErrLost

	errClosed = errors.New("the device is closed")
)

// A Device runs kernels on one adapter. It is safe for concurrent use.
type Device struct {
	info   Info
	limits Limits

	compiling sync.RWMutex // keeps the device open while Compile has let go of mu

	// mu covers every call into the binding: the portable one collects errors for a
	// whole device, so concurrent callers would receive each other's.
	mu        sync.Mutex
	adapters  adapterSet
	raw       binding.Device              // nil once closed
	pipelines map[string]binding.Pipeline // by source

	submitted, completed Fence
	lookedAt             time.Time
	idle                 time.Duration
	unflushed            int // bytes written since the last submission
	allocated            int // bytes in live buffers
	peak                 int
	budget               int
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
	info, adapter := set.infos[n], set.adapters[set.places[n]]
	raw, err := adapter.Open(wanted(adapter.Limits()))
	if err != nil {
		set.release()
		return nil, fmt.Errorf("open %s: %w", info, oneLine(err))
	}
	return &Device{
		info: info, limits: raw.Limits(), adapters: set, raw: raw,
		pipelines: map[string]binding.Pipeline{}, lookedAt: time.Now(), budget: defaultBudget(info),
	}, nil
}

// wanted is what to ask of an adapter. A WGSL array must be smaller than 2 GiB.
func wanted(offered Limits) Limits {
	l := offered
	l.BindingBytes, l.Bindings = min(l.BindingBytes, math.MaxInt32)/Alignment*Alignment, min(l.Bindings, 24)
	if !l.Half || !l.Subgroups {
		l.MatrixSide = 0
	}
	return l
}

// Info describes the adapter.
func (d *Device) Info() Info { return d.info }

// Limits returns the device's bounds.
func (d *Device) Limits() Limits { return d.limits }

// Close waits for submitted work, since releasing a busy device crashes, and
// then releases the device. Closing it again does nothing.
func (d *Device) Close() {
	d.compiling.Lock()
	defer d.compiling.Unlock()
	_ = d.locked(func() error {
		if err := d.drain(context.Background()); err != nil && !errors.Is(err, ErrLost) {
			return err
		}
		for _, p := range d.pipelines {
			p.Release()
		}
		d.raw.Release()
		d.adapters.release()
		d.raw = nil
		return nil
	})
}

// locked runs f with the device to itself.
func (d *Device) locked(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.raw == nil {
		return errClosed
	}
	return oneLine(f())
}

// oneLine flattens wgpu's errors of many lines.
func oneLine(err error) error {
	if err == nil || !strings.Contains(err.Error(), "\n") {
		return err
	}
	return flattened{err}
}

type flattened struct{ error }

func (e flattened) Error() string { return strings.Join(strings.Fields(e.error.Error()), " ") }
func (e flattened) Unwrap() error { return e.error }
