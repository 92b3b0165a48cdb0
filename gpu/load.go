package gpu

import (
	"context"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/gpu/internal/compile"
)

// A Program is a compiled graph, as plain data. Its Dispatches each have WGSL sources, a
// grid, the regions of buffers that they bind, and their FLOPs and bytes. Its Scratch and
// Constants are the buffers that it needs besides the graph's arrays, and the passes of its
// Setup fill the constants.
type Program = compile.Program

// PeakBytes is the device memory that some programs need when they are loaded together.
func PeakBytes(programs ...*Program) int { return compile.PeakBytes(programs...) }

// Compile turns a graph into a program for the graph's target. It touches no device. The
// error wraps [ErrTooLarge] if a tensor does not fit a binding.
func (g *Graph) Compile() (*Program, error) {
	if g.err != nil {
		return nil, g.err
	}
	return compile.Compile(g.work, g.target)
}

// Compile is [Graph.Compile] for the limits of the arena's engine, and then [Arena.Load].
func (a *Arena) Compile(ctx context.Context, g *Graph) (*Plan, error) {
	if g.err != nil {
		return nil, g.err
	}
	program, err := compile.Compile(g.work, a.engine.target)
	if err != nil {
		return nil, err
	}
	return a.Load(ctx, program)
}

// Load turns a program into a plan that the arena owns. It fills the program's constants
// last of all. The error wraps [ErrTooLarge] if the plan does not fit the device's memory.
func (a *Arena) Load(ctx context.Context, program *Program) (*Plan, error) {
	if err := a.own(program.Constants...); err != nil {
		return nil, err
	}
	e := a.engine
	if e.Offline() {
		return &Plan{engine: e, program: program, chosen: make([]int, len(program.Dispatches))}, nil
	}
	plan, err := e.newPlan(ctx, program)
	if err != nil {
		return nil, err
	}
	a.releases = append(a.releases, plan.release)
	for _, pass := range program.Setup {
		if err := e.setUp(ctx, pass); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// setUp runs a pass once.
func (e *Engine) setUp(ctx context.Context, pass compile.Pass) error {
	stage := e.NewArena()
	defer stage.Release()
	if err := stage.own(pass.Staged...); err != nil {
		return err
	}
	for _, u := range pass.Uploads {
		if err := e.upload(ctx, u); err != nil {
			return err
		}
	}
	if len(pass.Dispatches) == 0 {
		return nil
	}
	plan, err := e.newPlan(ctx, &Program{Pass: pass})
	if err != nil {
		return err
	}
	defer plan.release()
	if err := plan.Run(ctx); err != nil {
		return err
	}
	return e.Wait(ctx)
}

func (e *Engine) upload(ctx context.Context, u compile.Upload) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	data, err := u.Load()
	if err != nil {
		return err
	}
	buffer, err := e.backing(u.Buffer)
	if err != nil {
		return err
	}
	return buffer.Write(u.Offset, bytesOf(data))
}

// newPlan builds the pipelines and bind groups of a program's run.
func (e *Engine) newPlan(ctx context.Context, program *Program) (_ *Plan, err error) {
	p := &Plan{engine: e, program: program}
	defer func() {
		if err != nil {
			p.release()
		}
	}()
	if p.scratch, err = e.borrow(program.Scratch); err != nil {
		return nil, err
	}
	if err := e.precompile(ctx, program.Dispatches); err != nil {
		return nil, err
	}
	room := 0.0
	for _, d := range program.Dispatches {
		bindings, err := p.bind(d)
		if err != nil {
			return nil, err
		}
		chosen, err := p.tune(ctx, d, bindings)
		if err != nil {
			return nil, err
		}
		dispatch, err := e.prepare(d, d.Variants[chosen], bindings)
		if err != nil {
			return nil, err
		}
		if room -= e.share(d); room < 0 {
			p.submissions = append(p.submissions, submission{})
			room = 1 - e.share(d)
		}
		last := &p.submissions[len(p.submissions)-1]
		p.chosen, last.dispatches = append(p.chosen, chosen), append(last.dispatches, dispatch)
		for _, b := range d.Bindings {
			if p.outlives(b) {
				last.writes = append(last.writes, b.Region)
			}
		}
	}
	return p, nil
}

// precompile builds together every pipeline that some dispatches will run or time.
func (e *Engine) precompile(ctx context.Context, dispatches []compile.Dispatch) error {
	var shaders []device.Shader
	for _, d := range dispatches {
		variants := d.Variants
		if i := e.settled(d); i >= 0 {
			variants = variants[i : i+1]
		}
		for _, v := range variants {
			shaders = append(shaders, device.Shader{Name: d.Name, Source: v.Source, Writable: d.Writable(), Unchecked: d.Unchecked})
		}
	}
	err := e.device.Compile(ctx, shaders...)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("compile %w", err)
	}
	return err
}

// outlives reports whether what a dispatch writes to a binding lasts beyond the run.
func (p *Plan) outlives(b compile.Binding) bool { return b.Stored && p.scratch[b.Buffer] == nil }

// bind finds a dispatch's memory on the device.
func (p *Plan) bind(d compile.Dispatch) (bindings []device.Binding, err error) {
	for _, b := range d.Bindings {
		buffer := p.scratch[b.Buffer]
		if buffer == nil {
			if buffer, err = p.engine.backing(b.Buffer); err != nil {
				return nil, err
			}
		}
		bindings = append(bindings, device.Binding{Buffer: buffer, Offset: b.Offset, Size: b.Size, Writable: b.Writable})
	}
	return bindings, nil
}

func (e *Engine) prepare(d compile.Dispatch, v compile.Variant, bindings []device.Binding) (*device.Dispatch, error) {
	return e.device.Prepare(device.Kernel{
		Name: d.Name, Source: v.Source, Grid: device.Grid{X: v.GridX, Y: v.GridY, Z: 1}, Bindings: bindings, Unchecked: d.Unchecked,
	})
}

// share is how much of one submission a dispatch takes. A whole one is about a tenth of a
// second on the slowest device of each kind, whose tensor cores do eight times the FLOPs.
func (e *Engine) share(d compile.Dispatch) float64 {
	work := d.Work()
	if d.TensorCores && e.HasTensorCores() {
		work -= d.FLOPs * 7 / 8
	}
	switch e.device.Info().Kind {
	case device.Software:
		return work / 1e9
	case device.Discrete:
		return work / 2e11
	default:
		return work / 2e10
	}
}
