package gpu

import "github.com/remeanflow/remeanflow/shaders"

// LayerNorm is (x − mean x)/√(variance x + epsilon) along the last axis, with no
// learned scale or shift. One kernel gives the value and the tangent.
func (x *Tensor) LayerNorm(epsilon float64) *Tensor {
	g := x.graph
	body := shaders.LayerNorm{Teams: g.teams(x.shape.rows(), x.shape.cols()), Cols: x.shape.cols(), Epsilon: epsilon}
	y := g.kernel(x.shape, body, x.as("x"))

	e := edge{from: x, gradient: func(gy *Tensor) *Tensor {
		backward := body
		backward.DualRows, backward.Gradient = body.Rows, true
		return g.kernel(x.shape, backward, x.as("x"), gy.as("dx"))
	}}
	if len(x.shape) > 1 {
		e.tangent = func(dx *Tensor) *Tensor {
			dual := body
			dual.DualRows = dx.shape.rows()
			return g.emitDual(y, dx, dual)
		}
	}
	return y.derive("layer norm", e)
}
