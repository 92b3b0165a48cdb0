// Package check tests every kernel against plain float64 Go, on any device. The
// test suite and the doctor command run the same cases.
package check

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
)

// A Case is one check.
type Case struct {
	Name  string
	plain bool // see gpu.Engine.Plain
	run   func(context.Context, *gpu.Arena, *tally) error
}

func ops() []op {
	return slices.Concat(elementwiseOps(), viewOps(), sumOps(), productOps(), layerOps(), imageOps(), attentionOps())
}

// Cases lists every check for an engine of some precision.
func Cases(p gpu.Precision) []Case {
	if p == gpu.Half {
		return halfCases()
	}
	var cases []Case
	for _, op := range ops() {
		cases = append(cases, Case{Name: op.name, run: op.run})
		if in := op.inputs[0].shape; strings.HasPrefix(op.name, "attention") && in[1] <= 4*in[4] {
			cases = append(cases, Case{Name: op.name + ", streamed", plain: true, run: op.run})
		}
	}
	return append(cases, Case{Name: "pooling", run: checkPooling}, Case{Name: "random numbers", run: checkRandom}, Case{Name: "dropout", run: checkDropout}, Case{Name: "adam", run: checkAdam})
}

// For lists every check for an engine of a settled arithmetic. On tensor cores those are the
// ones that reach them, since the other kernels are the same as in f16.
func For(a gpu.Arithmetic) []Case {
	if a.TensorCores == gpu.TensorCoresOn {
		return tensorCoreCases()
	}
	return Cases(a.Precision)
}

// Run runs the check with the engine's schedule and precision. It returns the largest error
// as a share of its tolerance, and an error if that is above 1.
func (c Case) Run(ctx context.Context, e *gpu.Engine) (worst float64, err error) {
	if c.plain {
		e = e.Plain()
	}
	arena := e.NewArena()
	defer arena.Release()
	var t tally
	if err := c.run(ctx, arena, &t); err != nil {
		return 0, err
	}
	return t.worst, t.err
}

// A tally keeps the worst comparison, and the first that failed.
type tally struct {
	worst float64
	err   error
}

// within is written so that a NaN fails.
func (t *tally) within(what string, difference, tolerance float64) {
	if !(difference <= tolerance) && t.err == nil {
		t.err = fmt.Errorf("%s is off by %.3g; the tolerance is %.3g", what, difference, tolerance)
	}
	if difference != 0 {
		t.worst = max(t.worst, difference/tolerance)
	}
}

// compare holds max|got − want| to a share of max|want|.
func (t *tally) compare(what string, got []float32, want []float64, share float64) {
	if len(got) != len(want) {
		t.within(what+"'s length", math.Abs(float64(len(got)-len(want))), 0)
		return
	}
	var difference, scale float64
	for i, w := range want {
		difference, scale = max(difference, math.Abs(float64(got[i])-w)), max(scale, math.Abs(w))
	}
	t.within(what, difference, share*scale)
}

// tolerance is the relative error allowed after a sum of so many terms: 128
// roundings for the functions, which drivers approximate, and a random walk of
// roundings along the sum.
func tolerance(terms int) float64 { return 0x1p-24 * (128 + 2*math.Sqrt(float64(terms))) }

// Evaluate compiles and runs the graph of some tensors, and returns their
// contents. An element that no kernel wrote comes back as NaN.
func Evaluate(ctx context.Context, a *gpu.Arena, tensors ...*gpu.Tensor) ([][]float32, error) {
	g := tensors[0].Graph()
	arrays := make([]*gpu.Array, len(tensors))
	for i, x := range tensors {
		arrays[i] = a.Floats(x.Shape()...)
		if err := arrays[i].Upload(slices.Repeat([]float32{float32(math.NaN())}, x.Shape().Len())); err != nil {
			return nil, err
		}
		g.Write(arrays[i], x)
	}
	plan, err := a.Compile(ctx, g)
	if err != nil {
		return nil, err
	}
	if err := plan.Run(ctx); err != nil {
		return nil, err
	}
	results := make([][]float32, len(tensors))
	for i, array := range arrays {
		if results[i], err = array.Download(ctx); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// Given puts data on the device and reads it in a graph.
func Given(a *gpu.Arena, g *gpu.Graph, data []float32, shape ...int) *gpu.Tensor {
	array := a.Floats(shape...)
	if err := array.Upload(data); err != nil {
		return g.Fail(err)
	}
	return g.Read(array)
}
