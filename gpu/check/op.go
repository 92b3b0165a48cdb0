package check

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/remeanflow/remeanflow/gpu"
)

// An op is a differentiable function on the device, with its float64 twin. The
// twin has no derivatives of its own: those come from central differences.
type op struct {
	name      string
	inputs    []input
	terms     int // the longest sum, in any derivative
	device    func(in []*gpu.Tensor) *gpu.Tensor
	reference func(in []tensor) tensor
}

// An input is filled with seeded normal numbers, since constants would hide
// swapped indexes and dropped factors.
type input struct {
	shape   gpu.Shape
	tangent bool                  // its first rows carry one
	adjust  func(float64) float64 // brings a number into the op's domain
}

func batch(shape ...int) input  { return input{shape: shape, tangent: true} }
func weight(shape ...int) input { return input{shape: shape} }

func (in input) with(adjust func(float64) float64) input {
	in.adjust = adjust
	return in
}

func (o op) run(ctx context.Context, a *gpu.Arena, t *tally) error {
	rng := rand.New(rand.NewPCG(1, uint64(len(o.name))))
	g := a.Engine().NewGraph()
	give := func(x tensor) *gpu.Tensor { return Given(a, g, x.float32s(), x.shape...) }

	n := len(o.inputs)
	points, directions := make([]tensor, n), make([]tensor, n)
	leaves, duals := make([]*gpu.Tensor, n), make([]*gpu.Tensor, n)
	for i, in := range o.inputs {
		points[i] = normal(rng, in.shape)
		if in.adjust != nil {
			points[i] = points[i].apply(func(x float64) float64 { return float64(float32(in.adjust(x))) })
		}
		leaves[i] = give(points[i])
		duals[i] = leaves[i]
		if in.tangent {
			directions[i] = normal(rng, in.shape)
			duals[i] = leaves[i].WithTangent(give(directions[i]).Slice(0, 0, in.shape[0]/3+1))
		}
	}

	want := o.reference(points)
	upstream := normal(rng, want.shape)
	y := o.device(duals)
	outputs := append(g.Gradients(y.Mul(give(upstream)), leaves...), y)
	if slices.Contains(outputs, nil) && g.Err() == nil {
		return fmt.Errorf("an input has no gradient")
	}
	hasTangent := slices.ContainsFunc(o.inputs, func(in input) bool { return in.tangent })
	if hasTangent {
		outputs = append(outputs, y.Tangent())
	}
	if g.Err() != nil {
		return g.Err()
	}
	if !slices.Equal(y.Shape(), want.shape) {
		return fmt.Errorf("the result is %v, not %v", y.Shape(), want.shape)
	}
	got, err := Evaluate(ctx, a, outputs...)
	if err != nil {
		return err
	}

	share := tolerance(o.terms)
	if a.Engine().Precision() == gpu.Half {
		share = halfTolerance
	}
	t.compare("the value", got[n], want.data, share)
	if hasTangent {
		rows := want.shape[0]/3 + 1
		t.compare("the tangent", got[n+1], o.slope(points, directions)[:rows*want.shape[1:].Len()], share)
	}
	// ⟨Jᵀu, v⟩ = ⟨u, Jv⟩. With a standard normal v, an error e in the gradient
	// shows as about ‖e‖, so one wrong element in millions is caught.
	for i, in := range o.inputs {
		gradient := fromFloat32s(got[i])
		for range 2 {
			along := make([]tensor, n)
			along[i] = normal(rng, in.shape)
			difference := floats.Dot(gradient, along[i].data) - floats.Dot(upstream.data, o.slope(points, along))
			t.within(fmt.Sprint("the gradient of input ", i), max(difference, -difference), share*floats.Norm(gradient, 2))
		}
	}
	return nil
}

// slope is the reference's derivative along directions; an empty one is zero.
func (o op) slope(points, directions []tensor) []float64 {
	const h = 0x1p-22
	at := func(step float64) []float64 {
		moved := slices.Clone(points)
		for i, d := range directions {
			if d.data != nil {
				moved[i].data = floats.AddScaledTo(make([]float64, len(d.data)), points[i].data, step, d.data)
			}
		}
		return o.reference(moved).data
	}
	slope := slices.Clone(at(h))
	floats.Sub(slope, at(-h))
	floats.Scale(1/(2*h), slope)
	return slope
}
