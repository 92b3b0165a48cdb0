package gpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/shaders"
)

// maxHeadWidth is the widest head whose vectors an invocation keeps at hand.
const maxHeadWidth = 128

// Attention is softmax(q·kᵀ/√D)·v for each image and head, with no mask. x is
// [B,T,3,H,D], with q, k and v along its third axis, and the result is [B,T,H,D].
// Memory is linear in T for the value, the tangent and the gradient: the scores are
// stored only where T is at most 4·D, and even then not kept for the gradient.
func (x *Tensor) Attention() *Tensor {
	g := x.graph
	if len(x.view.Shape) != 5 || x.view.Shape[2] != 3 || x.view.Shape[4] > maxHeadWidth {
		return g.Fail(fmt.Errorf("attention of %v: want [B,T,3,H,D] with D up to %d", x, maxHeadWidth))
	}
	if t, d := x.view.Shape[1], x.view.Shape[4]; t <= 4*d && !g.plain {
		return x.attendByProducts()
	}
	return x.attendByStreaming()
}

// attendByProducts runs at the rate of the matrix product. With the weights p, the
// scores s and their tangent ds, and the upstream gradient g:
//
//	dy = (p∘ds)·v − Σ(p∘ds)·y + p·dv
//	gs = p∘(g·vᵀ − Σ g∘y)    gq = gs·k    gk = gsᵀ·q    gv = pᵀ·g
func (x *Tensor) attendByProducts() *Tensor {
	g, scale := x.graph, 1/math.Sqrt(float64(x.Dim(4)))
	heads := func(x *Tensor) *Tensor { return x.Permute(0, 2, 1, 3) } // [B,T,H,D] to [B,H,T,D], or back
	split := func(x *Tensor) (q, k, v *Tensor) {
		parts := x.split("q", "k", "v")
		return g.tensor(parts[0].View), g.tensor(parts[1].View), g.tensor(parts[2].View)
	}
	inner := func(a, b *Tensor) *Tensor { return g.multiply(a.factor(), b.rowsOf(a).factor()) } // a·bᵀ
	times := func(a, b *Tensor) *Tensor { return inner(a, b.Permute(0, 1, 3, 2)) }
	q, k, v := split(x)
	weights := func() *Tensor { return inner(q, k).Scale(scale).Softmax() }

	p := g.valuesOnly(weights)
	y := g.valuesOnly(func() *Tensor { return heads(times(p, v)).copied() })
	return y.derive("attention", edge{
		from: x,
		tangent: func(dx *Tensor) *Tensor {
			dq, dk, dv := split(dx)
			p := p.rowsOf(dx)
			moved := inner(dq, k).Add(inner(q.rowsOf(dx), dk)).Mul(p).Scale(scale)
			shift := moved.Sum(3)
			return heads(times(moved, v).Add(times(p, dv)).Sub(heads(y.rowsOf(dx)).Mul(shift)))
		},
		gradient: func(gy *Tensor) *Tensor {
			p, overlap := weights(), heads(gy.Mul(y).Sum(3))
			gs := inner(heads(gy), v).Sub(overlap).Mul(p).Scale(scale)
			return joinParts(heads(times(gs, k)), heads(times(gs.Permute(0, 1, 3, 2), q)), heads(times(p.Permute(0, 1, 3, 2), heads(gy))))
		},
	})
}

// joinParts is the reverse of split, for parts [B,T,H,D].
func joinParts(parts ...*Tensor) (x *Tensor) {
	for i, part := range parts {
		x = x.plus(part.Reshape(part.Dim(0), part.Dim(1), 1, part.Dim(2), part.Dim(3)).Pad(2, i, len(parts)))
	}
	return x
}

// attendByStreaming holds one score at a time; see attention.wgsl.
func (x *Tensor) attendByStreaming() *Tensor {
	g := x.graph
	b, t, h, d := x.view.Shape[0], x.view.Shape[1], x.view.Shape[3], x.view.Shape[4]
	heads := shaders.Heads{Images: b, PerImage: h, Length: t, Width: d, Size: 64}
	if g.target.Schedule == Direct {
		heads.Size = 8
	}
	qkv := x.split("q", "k", "v")
	logTotal := ir.Dense(&ir.Value{Elem: f32, Len: b * h * t}, Shape{b * h * t, 1})
	y := g.attend(heads, shaders.Attention{Heads: heads}, 2, append(qkv, ir.Operand{Name: "log_total", View: logTotal, Stored: true}))
	logTotal.Value.Node = y.view.Value.Node

	return y.derive("attention", edge{
		from: x,
		tangent: func(dx *Tensor) *Tensor {
			dual := shaders.Attention{Heads: heads, Dual: true}
			dual.Images = dx.Dim(0)
			return g.attend(dual.Heads, dual, 6, slices.Concat(qkv, dx.split("dq", "dk", "dv")))
		},
		gradient: func(gy *Tensor) *Tensor {
			operands := slices.Concat(qkv, []ir.Operand{
				gy.Permute(0, 2, 1, 3).as("g"),
				gy.Mul(y).Sum(3).Permute(0, 2, 1, 3).as("overlap"),
				{Name: "log_total", View: logTotal},
			})
			of := func(part string, products int) *Tensor {
				return g.attend(heads, shaders.AttentionGradient{Heads: heads, Of: part}, products, operands)
			}
			return joinParts(of("q", 3), of("k", 3), of("v", 2))
		},
	})
}

// split presents x [B,T,3,H,D] as three operands [B,H,T,D].
func (x *Tensor) split(names ...string) []ir.Operand {
	parts := make([]ir.Operand, len(names))
	for i, name := range names {
		v := x.view.Permuted([]int{0, 3, 1, 4})
		v.Offset += i * x.view.Strides[2]
		parts[i] = ir.Operand{Name: name, View: v}
	}
	return slices.Clip(parts)
}

// attend emits a kernel that costs so many products of T×T×D for each head.
func (g *Graph) attend(h shaders.Heads, body shaders.Body, products int, operands []ir.Operand) *Tensor {
	shape := Shape{h.Images, h.Length, h.PerImage, h.Width}
	return g.emit(shape, &ir.Node{Body: body, Operands: operands, FLOPs: 2 * float64(products*h.Length) * float64(shape.Len())})
}

// Softmax normalises exponentials along the last axis.
func (x *Tensor) Softmax() *Tensor {
	g, cols := x.graph, x.view.Shape.Cols()
	y := g.kernel(x.view.Shape, shaders.Softmax{Teams: g.teams(x.view.Shape.Rows(), cols), Cols: cols}, x.as("x"))
	e := symmetric(x, func(d *Tensor) *Tensor { return d.Sub(d.Mul(y.rowsOf(d)).Sum(-1)).Mul(y.rowsOf(d)) })
	if len(x.view.Shape) < 2 {
		e.tangent = nil
	}
	return y.derive("softmax", e)
}
