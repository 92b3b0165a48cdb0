package gpu

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/shaders"
)

// A Plan is a compiled graph: a fixed series of dispatches, cut into short
// submissions.
type Plan struct {
	engine      *Engine
	submissions []submission
	kernels     []Kernel
	slots       []*slot
}

type submission struct {
	dispatches []*device.Dispatch
	writes     []device.Region // of arrays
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

// submissionWork is the FLOPs in one submission: about a tenth of a second on
// the slowest device of each kind.
func (e *Engine) submissionWork() float64 {
	switch e.device.Info().Kind {
	case device.Software:
		return 1e9
	case device.Discrete:
		return 2e11
	default:
		return 2e10
	}
}

func (e *Engine) newPlan(ctx context.Context, nodes, writes []*node, kept map[*value]*Array) (_ *Plan, err error) {
	p := &Plan{engine: e}
	defer func() {
		if err != nil {
			p.release()
		}
	}()

	f := fuse(nodes, writes, kept, e.device.Limits().Bindings)
	kernels := make([]*kernel, len(f.groups))
	for i, g := range f.groups {
		kernels[i] = f.kernel(g)
	}

	var assigned map[*value]*slot
	assigned, p.slots = assignSlots(kernels, func(v *value) bool { return v.array == nil && kept[v] == nil })
	if err := e.borrow(p.slots); err != nil {
		return nil, err
	}
	region := func(v *value) device.Region {
		switch {
		case v.array != nil:
			return v.array.region()
		case kept[v] != nil:
			return kept[v].region()
		default:
			return device.Region{Buffer: assigned[v].buffer, Size: bytesFor(v.words())}
		}
	}

	room := 0.0
	for i, k := range kernels {
		if err := e.tune(ctx, k, region); err != nil {
			return nil, err
		}
		dispatch, err := e.prepare(k, region)
		if err != nil {
			return nil, err
		}
		p.kernels = append(p.kernels, k.describe(f.groups[i]))
		if room -= k.work(); room < 0 {
			p.submissions = append(p.submissions, submission{})
			room = e.submissionWork() - k.work()
		}
		last := &p.submissions[len(p.submissions)-1]
		last.dispatches = append(last.dispatches, dispatch)
		for _, o := range k.operands {
			if o.stored && o.value.array != nil {
				last.writes = append(last.writes, region(o.value))
			}
		}
	}
	return p, nil
}

func (e *Engine) prepare(k *kernel, region func(*value) device.Region) (*device.Dispatch, error) {
	if n := k.body.Iterations(); n > shaders.LoopBudget && e.device.Info().Kind == device.Software {
		return nil, fmt.Errorf("%s would loop %d times in one invocation, and a software driver may stop at %d",
			k.body.Name(), n, shaders.LoopBudget)
	}
	bound, err := k.bind(region)
	if err != nil {
		return nil, err
	}
	dispatch, err := e.device.Prepare(bound)
	if err != nil {
		return nil, fmt.Errorf("compile %w", err)
	}
	return dispatch, nil
}

func (k *kernel) describe(g *group) Kernel {
	described := Kernel{Name: k.body.Name(), Result: Shape{g.rows, g.cols}, Stores: len(k.tail.Outputs), FLOPs: k.flops}
	if detail, ok := k.body.(fmt.Stringer); ok {
		described.Detail = detail.String()
	}
	return described
}

// Run submits the plan, and returns without waiting for it to finish unless the
// device's queue is full. If ctx ends first, some of its writes may have happened.
func (p *Plan) Run(ctx context.Context) error { return p.RunHanding(ctx, nil, nil) }

// Kernels lists the dispatches in order, untimed.
func (p *Plan) Kernels() []Kernel { return slices.Clone(p.kernels) }

// Profile runs the plan one dispatch at a time, each repeated, and lists them
// with their mean times. What the plan accumulates is meaningless afterwards.
func (p *Plan) Profile(ctx context.Context, repeats int) (_ []Kernel, err error) {
	p.engine.scratch.Lock()
	defer p.engine.scratch.Unlock()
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
	for _, s := range p.slots {
		bytes += device.Footprint(s.bytes)
	}
	return bytes
}

func (p *Plan) release() {
	for _, dispatch := range p.dispatches() {
		dispatch.Release()
	}
	p.engine.giveBack(p.slots)
}
