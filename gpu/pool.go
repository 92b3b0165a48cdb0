package gpu

import (
	"fmt"
	"image"

	"github.com/remeanflow/remeanflow/shaders"
)

// MaxPool is the largest of each 3×3 window of images [B,H,W,C]. At stride 1 it keeps
// their size, and at others it does not pad. It is a constant for derivatives.
func (x *Tensor) MaxPool(stride int) *Tensor { return x.pool(shaders.Pool{Stride: stride, Max: true}) }

// MeanPool is like [Tensor.MaxPool], with the mean of the pixels inside the image.
func (x *Tensor) MeanPool(stride int) *Tensor { return x.pool(shaders.Pool{Stride: stride}) }

func (x *Tensor) pool(body shaders.Pool) *Tensor {
	if body.Stride == 1 {
		body.Padding = 1
	}
	if len(x.view.Shape) != 4 || body.Stride < 1 || min(x.Dim(1), x.Dim(2))+2*body.Padding < 3 {
		return x.graph.Fail(fmt.Errorf("pool of %v at stride %d: want [B,H,W,C] that hold a window", x, body.Stride))
	}
	body.In = x.size()
	body.Out = body.In.Add(image.Pt(2*body.Padding-3, 2*body.Padding-3)).Div(body.Stride).Add(image.Pt(1, 1))
	shape := Shape{x.Dim(0), body.Out.Y, body.Out.X, x.Dim(3)}
	body.Quads = shaders.Quads{Rows: shape.Rows(), Cols: shape.Cols()}
	return x.graph.kernel(shape, body, x.as("x"))
}
