package gpu

import (
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/shaders"
)

// maxHeadWidth is the widest head whose vectors an invocation keeps at hand.
const maxHeadWidth = 128

// Attention is softmax(q·kᵀ/√D)·v for each image and head, with no mask. x is
// [B,T,3,H,D], with q, k and v along its third axis, and the result is [B,T,H,D].
// The scores are never stored, so memory is linear in T for the value, the
// tangent and the gradient.
func (x *Tensor) Attention() *Tensor {
	g := x.graph
	if len(x.shape) != 5 || x.shape[2] != 3 || x.shape[4] > maxHeadWidth {
		return g.Fail(fmt.Errorf("attention of %v: want [B,T,3,H,D] with D up to %d", x, maxHeadWidth))
	}
	b, t, h, d := x.shape[0], x.shape[1], x.shape[3], x.shape[4]
	heads := shaders.Heads{Images: b, PerImage: h, Length: t, Width: d, Size: 64}
	if g.schedule == Direct {
		heads.Size = 8
	}
	qkv := x.split("q", "k", "v")
	logTotal := dense(&value{dtype: F32, len: b * h * t}, Shape{b * h * t, 1})
	y := g.attend(heads, shaders.Attention{Heads: heads}, 2, append(qkv, operand{name: "log_total", view: logTotal, stored: true}))
	logTotal.value.node = y.value.node

	return y.derive("attention", edge{
		from: x,
		tangent: func(dx *Tensor) *Tensor {
			dual := shaders.Attention{Heads: heads, Dual: true}
			dual.Images = dx.Dim(0)
			return g.attend(dual.Heads, dual, 6, slices.Concat(qkv, dx.split("dq", "dk", "dv")))
		},
		gradient: func(gy *Tensor) (gx *Tensor) {
			operands := slices.Concat(qkv, []operand{
				gy.Permute(0, 2, 1, 3).as("g"),
				gy.Mul(y).Sum(3).Permute(0, 2, 1, 3).as("overlap"),
				{name: "log_total", view: logTotal},
			})
			for i, part := range qkv {
				gradient := g.attend(heads, shaders.AttentionGradient{Heads: heads, Of: part.name}, 3-i/2, operands)
				gx = gx.plus(gradient.Reshape(b, t, 1, h, d).Pad(2, i, 3))
			}
			return gx
		},
	})
}

// split presents x [B,T,3,H,D] as three operands [B,H,T,D].
func (x *Tensor) split(names ...string) []operand {
	parts := make([]operand, len(names))
	for i, name := range names {
		v := x.permuted([]int{0, 3, 1, 4})
		v.offset += i * x.strides[2]
		parts[i] = operand{name: name, view: v}
	}
	return slices.Clip(parts)
}

// attend emits a kernel that costs so many products of T×T×D for each head.
func (g *Graph) attend(h shaders.Heads, body shaders.Body, products int, operands []operand) *Tensor {
	shape := Shape{h.Images, h.Length, h.PerImage, h.Width}
	return g.emit(shape, &node{body: body, operands: operands, flops: 2 * float64(products*h.Length) * float64(shape.Len())})
}

// Softmax normalises exponentials along the last axis. It is for attention whose
// head is too wide for [Tensor.Attention].
func (x *Tensor) Softmax() *Tensor {
	last := max(len(x.shape)-1, 0)
	body := shaders.RowMax{Quads: shaders.Quads{Rows: x.shape.rows(), Cols: 1}, Length: x.shape.cols()}
	largest := x.graph.kernel(x.shape.ranked(1).with(last, 1), body, x.as("x")) // it cancels, so it has no derivative
	e := x.Sub(largest).Exp()
	return e.Div(e.Sum(-1))
}
