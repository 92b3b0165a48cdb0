// Package gpu builds static graphs of tensor operations, and runs them as WGSL.
//
// Model code states the forward mathematics once, on a [Graph]. Compiling it
// prunes what is unused, folds what depends only on constants, fuses
// elementwise operations into the kernel before them, and assigns buffers by
// lifetime. That needs only a [Target], and gives a [Program]. Loaded on a device it is
// a [Plan], which replays with no allocation, shader compilation or read-back. Data
// enters and leaves through an [Array].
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

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/gpu/internal/compile"
	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/shaders"
)

// ErrTooLarge means that work does not fit a binding or the device's memory. A
// smaller batch may.
var ErrTooLarge = ir.ErrTooLarge

var errOffline = errors.New("the engine is offline: it compiles, and has no device to run on")

// A Schedule is a way of dividing kernels' work among invocations. Every
// schedule runs on every device.
type Schedule = compile.Schedule

const (
	// Tiled is for GPUs: invocations cooperate through workgroup memory.
	Tiled = compile.Tiled
	// Direct is for software drivers: there are no barriers.
	Direct = compile.Direct
	// Textbook is Tiled with a naive matrix product that takes only whole
	// 64×64 tiles. It is the yardstick of the benchmarks.
	Textbook = compile.Textbook
)

// A Target is all that the compiler knows of a device: its Schedule, its limits, whether
// it has f16 and subgroups, and the shape of its cooperative matrices. [Engine.Target] gives
// a real device's.
type Target = compile.Target

// multiprocessors is an A100's. WebGPU does not tell a device's own.
const multiprocessors = 108

// An Engine is a device with a target. It is safe for concurrent use.
type Engine struct {
	device      *device.Device // nil if it is offline
	memory      *memory
	selfTest    *selfTest
	target      Target
	plain       bool
	half        bool
	tensorCores bool   // and so half
	tilesDir    string // see Tuned
}

// Open opens the device that the selector names (see [device.Open]; "" picks
// the best), with the schedule that suits it.
func Open(selector string) (*Engine, error) {
	d, err := device.Open(selector)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		device: d, target: targetOf(d.Info(), d.Limits()), selfTest: &selfTest{},
		memory: &memory{owned: map[*ir.Buffer]*device.Buffer{}, users: map[*device.Buffer]int{}},
	}
	if d.Info().Kind == device.Software { // where compiling a tile costs more than a better one would save
		return e, nil
	}
	dir, _ := disk.Cache("tiles") // with no cache, the estimates stand
	return e.Tuned(dir), nil
}

func targetOf(info device.Info, l device.Limits) Target {
	t := Target{
		BindingBytes: l.BindingBytes, Bindings: l.Bindings, WorkgroupBytes: l.WorkgroupBytes, Invocations: l.Invocations,
		Multiprocessors: multiprocessors, Half: l.Half, Subgroups: l.Subgroups,
		MatrixSide: l.MatrixSide, MaxSubgroup: l.MaxSubgroup,
	}
	if info.Kind == device.Software {
		t.Schedule, t.LoopBudget = Direct, shaders.LoopBudget
	}
	if info.Backend == "metal" { // wgpu says 4 to 64, but only Apple's own GPUs have the matrices
		t.MaxSubgroup, t.ScalarMatrixLoads = 32, true
	}
	return t
}

// Offline returns an engine with no device. Its arenas allocate nothing, its arrays ignore
// uploads, and its plans have a [Plan.Program] but cannot run.
func Offline(t Target) *Engine { return &Engine{target: t} }

// Offline reports whether the engine has no device.
func (e *Engine) Offline() bool { return e.device == nil }

// Target is what the engine compiles for.
func (e *Engine) Target() Target { return e.target }

// For returns an engine on the same device that compiles for another target, which must
// ask no more of the device than it has.
func (e *Engine) For(t Target) *Engine {
	other := *e
	other.target = t
	return &other
}

// With returns an engine on the same device that uses another schedule.
func (e *Engine) With(s Schedule) *Engine {
	t := e.target
	t.Schedule = s
	return e.For(t)
}

// Plain returns an engine on the same device whose convolutions are all direct, whose
// attention always streams, and which uses no subgroups. It is a second opinion, for checks
// and benchmarks.
func (e *Engine) Plain() *Engine {
	other := *e
	other.plain = true
	return &other
}

// Device is the device underneath, or nil if the engine is offline.
func (e *Engine) Device() *device.Device { return e.device }

// Schedule is the schedule of this engine's graphs.
func (e *Engine) Schedule() Schedule { return e.target.Schedule }

// NewGraph starts an empty graph.
func (e *Engine) NewGraph() *Graph {
	return &Graph{
		target: e.target, plain: e.plain, half: e.half, tensorCores: e.tensorCores, err: e.Supports(e.Arithmetic()),
		reads: map[*Array]*Tensor{}, halves: map[*ir.Value]*ir.Value{},
	}
}

// Wait blocks until everything submitted is done.
func (e *Engine) Wait(ctx context.Context) error {
	if e.Offline() {
		return nil
	}
	return e.device.Drain(ctx)
}

// Close waits for the device and releases it. Release arenas first.
func (e *Engine) Close() {
	if !e.Offline() {
		e.device.Close()
	}
}
