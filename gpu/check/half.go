package check

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
)

// halfTolerance is 16 roundings of f16.
const halfTolerance = 0x1p-7

// halfCases are the products, and each other kernel that may meet what they store.
func halfCases() (cases []Case) {
	for _, o := range productOps() {
		cases = append(cases, Case{Name: o.name, run: o.run})
	}
	kept := []string{
		"gelu", "mul by a gate", "mul by a gain with no axes", "permute, then a reshape that must copy", "concat of channels, ragged",
		"sum of rows", "sum of a middle axis", "layer norm, ragged", "layer norm, wide", "unit norm", "lookup with repeated ids",
		"a gated residual block, fused", "conv 3×3, ragged channels", "conv 3×3, whole quads", "conv at stride 2, padded on one side",
		"conv with a gradient longer than 65,535", "downsample", "attention of ragged length and width", "attention of a short, ragged length",
	}
	for _, o := range ops() {
		if slices.Contains(kept, o.name) {
			cases = append(cases, Case{Name: o.name, run: o.afterProduct().run})
		}
	}
	return append(cases, Case{Name: "rounding to nearest", run: checkRounding}, Case{Name: "overflow", run: checkOverflow})
}

// afterProduct multiplies the first input by the identity, so that it is stored in f16.
func (o op) afterProduct() op {
	rest := o.device
	o.device = func(in tensors) *gpu.Tensor {
		return rest(slices.Concat(tensors{timesIdentity(in[0])}, in[1:]))
	}
	return o
}

func timesIdentity(x *gpu.Tensor) *gpu.Tensor {
	n := x.Dim(-1)
	identity := make([]float32, n*n)
	for i := range n {
		identity[i*n+i] = 1
	}
	return x.MatMul(x.Graph().Table(identity).Reshape(n, n))
}

func checkRounding(ctx context.Context, a *gpu.Arena, t *tally) error {
	const step = 0x1p-10 // between neighbours from 1 to 2
	x := Given(a, a.Engine().NewGraph(), []float32{1 + 0.6*step, -1 - 0.6*step, 1 + 0.4*step, 65519}, 4, 1)
	got, err := Evaluate(ctx, a, timesIdentity(x))
	if err == nil {
		t.compare("the rounding", got[0], []float64{1 + step, -1 - step, 1, 65504}, 0)
	}
	return err
}

// checkOverflow makes one row too large as an operand, one within a run of the sum, and
// one as a stored result. A clamp must hide none of them.
func checkOverflow(ctx context.Context, a *gpu.Arena, _ *tally) error {
	g := a.Engine().NewGraph()
	x := Given(a, g, []float32{7e4, 0, 6e4, 6e4, 4e4, 0, 1, 2}, 4, 2)
	sums := x.MatMul(g.Table([]float32{1, 1}).Reshape(2, 1))
	got, err := Evaluate(ctx, a, sums.Clamp(-10, 10), timesIdentity(sums.Scale(2)).Clamp(-10, 10))
	if err != nil {
		return err
	}
	lost := func(x float32) bool { return math.IsNaN(float64(x)) }
	if summed, stored := got[0], got[1]; !lost(summed[0]) || !lost(summed[1]) || !lost(stored[2]) || summed[2] != 10 || stored[3] != 6 {
		return errors.New("an overflow went unnoticed, or spread to other rows")
	}
	return nil
}
