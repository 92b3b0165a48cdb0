package gpu

import (
	"context"
	"time"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// A Plan is a program that is loaded: a fixed series of dispatches, cut into short
// submissions.
type Plan struct {
	engine      *Engine
	program     *Program
	chosen      []int // each dispatch's variant
	submissions []submission
	scratch     loan
}

type submission struct {
	dispatches []*device.Dispatch
	writes     []ir.Region // of arrays
}

func (p *Plan) dispatches() (all []*device.Dispatch) {
	for _, s := range p.submissions {
		all = append(all, s.dispatches...)
	}
	return all
}

// Kernel describes one dispatch of a plan.
type Kernel struct {
	Name    string  // of its .wgsl file
	Detail  string  // such as a product's tile
	Result  Shape   // as rows and columns
	Stores  int     // tensors that its tail writes
	FLOPs   float64 // in matrix products
	Elapsed time.Duration
}

// Run submits the plan, and returns without waiting for it to finish unless the
// device's queue is full. If ctx ends first, some of its writes may have happened.
func (p *Plan) Run(ctx context.Context) error { return p.RunHanding(ctx, nil, nil) }

// Kernels lists the dispatches in order, untimed.
func (p *Plan) Kernels() (kernels []Kernel) {
	for i, d := range p.program.Dispatches {
		kernels = append(kernels, Kernel{Name: d.Name, Detail: d.Variants[p.chosen[i]].Detail, Result: d.Result, Stores: d.Stores, FLOPs: d.FLOPs})
	}
	return kernels
}

// Program is what the plan was loaded from.
func (p *Plan) Program() *Program { return p.program }

// Profile runs the plan one dispatch at a time, each repeated, and lists them
// with their mean times. What the plan accumulates is meaningless afterwards.
func (p *Plan) Profile(ctx context.Context, repeats int) (_ []Kernel, err error) {
	if p.engine.Offline() {
		return nil, errOffline
	}
	p.engine.memory.running.Lock()
	defer p.engine.memory.running.Unlock()
	kernels := p.Kernels()
	for i, dispatch := range p.dispatches() {
		if kernels[i].Elapsed, err = p.engine.timeDispatch(ctx, dispatch, repeats); err != nil {
			return nil, err
		}
	}
	return kernels, nil
}

// ScratchBytes is the memory that the plan's temporaries need.
func (p *Plan) ScratchBytes() (bytes int) {
	for _, b := range p.program.Scratch {
		bytes += device.Footprint(b.Bytes)
	}
	return bytes
}

func (p *Plan) release() {
	for _, dispatch := range p.dispatches() {
		dispatch.Release()
	}
	p.engine.giveBack(p.scratch)
}
