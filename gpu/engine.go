// Package gpu builds static graphs of tensor operations, and runs them as WGSL.
//
// Model code states the forward mathematics once, on a [Graph]. Compiling it
// prunes what is unused, folds what depends only on constants, fuses
// elementwise operations into the kernel before them, and assigns buffers by
// lifetime. The result is a [Plan], which replays with no allocation, shader
// compilation or read-back. Data enters and leaves through an [Array].
//
// Both derivatives come from the same statement. A tensor [B,…] may carry a
// tangent for its first K rows, which every operation pushes forward as it is
// applied ([Tensor.WithTangent]), and [Graph.Gradients] walks back through the
// values. Either way the rules only add ordinary operations to the graph.
//
// A graph keeps its first building error and compiling returns it, so model
// code has no error checks. Results are deterministic: there are no atomics,
// and the sums behind one row of a forward pass do not depend on the batch.
// Products are in float32 unless the engine is [Engine.In] half precision.
package gpu

import (
	"context"
	"errors"
	"sync"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/internal/disk"
)

// ErrTooLarge means that work does not fit a binding or the device's memory. A
// smaller batch may.
var ErrTooLarge = errors.New("too large for this device")

// A Schedule is a way of dividing kernels' work among invocations. Every
// schedule runs on every device.
type Schedule int

const (
	// Tiled is for GPUs: invocations cooperate through workgroup memory.
	Tiled Schedule = iota
	// Direct is for software drivers: there are no barriers.
	Direct
	// Textbook is Tiled with a naive matrix product that takes only whole
	// 64×64 tiles. It is the yardstick of the benchmarks.
	Textbook
)

func (s Schedule) String() string { return [...]string{"tiled", "direct", "textbook"}[s] }

// An Engine is a device with a schedule. It is safe for concurrent use.
type Engine struct {
	device   *device.Device
	schedule Schedule
	plain    bool
	half     bool
	tilesDir string // see Tuned
	scratch  *scratch
}

// scratch is the memory for temporaries. All the plans of a device share it,
// since they run one at a time.
type scratch struct {
	sync.Mutex                        // held while a plan is submitted
	users      map[*device.Buffer]int // plans that use each buffer
}

// Open opens the device that the selector names (see [device.Open]; "" picks
// the best), with the schedule that suits it.
func Open(selector string) (*Engine, error) {
	d, err := device.Open(selector)
	if err != nil {
		return nil, err
	}
	e := &Engine{device: d, scratch: &scratch{users: map[*device.Buffer]int{}}}
	if d.Info().Kind == device.Software {
		e.schedule = Direct // where compiling a tile costs more than a better one would save
	} else {
		e.tilesDir, _ = disk.Cache("tiles") // with no cache, the estimates stand
	}
	return e, nil
}

// With returns an engine on the same device that uses another schedule.
func (e *Engine) With(s Schedule) *Engine {
	other := *e
	other.schedule = s
	return &other
}

// Plain returns an engine on the same device whose convolutions are all direct, whose
// attention always streams, and which uses no subgroups. It is a second opinion, for checks
// and benchmarks.
func (e *Engine) Plain() *Engine {
	other := *e
	other.plain = true
	return &other
}

// Device is the device underneath.
func (e *Engine) Device() *device.Device { return e.device }

// Schedule is the schedule of this engine's graphs.
func (e *Engine) Schedule() Schedule { return e.schedule }

// NewGraph starts an empty graph.
func (e *Engine) NewGraph() *Graph {
	g := NewGraph(e.schedule)
	limits := e.device.Limits()
	g.plain, g.half, g.subgroups, g.binding = e.plain, e.half, limits.Subgroups && !e.plain, limits.BindingBytes/4
	g.err = e.Offers(e.Precision())
	return g
}

// Wait blocks until everything submitted is done.
func (e *Engine) Wait(ctx context.Context) error { return e.device.Drain(ctx) }

// Close waits for the device and releases it. Release arenas first.
func (e *Engine) Close() { e.device.Close() }
