package gpu

import "github.com/remeanflow/remeanflow/shaders"

// LayerNorm is (x − mean x)/√(variance x + epsilon) along the last axis, with no
// learned scale or shift.
func (x *Tensor) LayerNorm(epsilon float64) *Tensor {
	return x.norm(shaders.Norm{Epsilon: epsilon, Centred: true})
}

// UnitNorm is x/(epsilon + √mean x²) along the last axis.
func (x *Tensor) UnitNorm(epsilon float64) *Tensor { return x.norm(shaders.Norm{Epsilon: epsilon}) }

// norm gives the value and the tangent from one kernel.
func (x *Tensor) norm(body shaders.Norm) *Tensor {
	g := x.graph
	body.Teams, body.Cols = g.teams(x.view.Shape.Rows(), x.view.Shape.Cols()), x.view.Shape.Cols()
	y := g.kernel(x.view.Shape, body, x.as("x"))

	e := edge{from: x, gradient: func(gy *Tensor) *Tensor {
		backward := body
		backward.DualRows, backward.Gradient = body.Rows, true
		return g.kernel(x.view.Shape, backward, x.as("x"), gy.as("dx"))
	}}
	if len(x.view.Shape) > 1 {
		e.tangent = func(dx *Tensor) *Tensor {
			dual := body
			dual.DualRows = dx.view.Shape.Rows()
			return g.emitDual(y, dx, dual)
		}
	}
	return y.derive("norm", e)
}

// GroupNorm standardises images [B,H,W,C] over all pixels and each of some groups
// of neighbouring channels, with no learned scale or shift.
func (x *Tensor) GroupNorm(groups int, epsilon float64) *Tensor {
	b, c := x.Dim(0), x.Dim(-1)
	mean := func(x *Tensor) *Tensor {
		channels := x.Mean(1).Reshape(b, groups, -1)
		return channels.Mean(2).Broadcast(channels.view.Shape...).Reshape(b, 1, c)
	}
	pixels := x.Reshape(b, -1, c)
	centred := pixels.Sub(mean(pixels))
	return centred.Mul(mean(centred.Mul(centred)).Shift(epsilon).Pow(-0.5)).Reshape(x.view.Shape...)
}
