package gpu

import (
	"fmt"
	"image"

	"github.com/remeanflow/remeanflow/shaders"
)

// A Window is the stride and padding of a convolution. The zero Window has stride 1 and no padding.
type Window struct {
	Stride        int
	Before, After image.Point // zeros added at the top left, and at the bottom right
}

// Same is the window that keeps an image's size under an odd kernel.
func Same(kernel int) Window {
	half := image.Pt(kernel/2, kernel/2)
	return Window{Before: half, After: half}
}

// Conv correlates images x [B,H,W,C] with weights w [O,KH,KW,C], giving
// [B,H′,W′,O]. The value and both gradients are matrix products in which one
// operand is read from the image as patches, so there is no im2col buffer. Wide 3×3
// layers use Winograd's algorithm instead.
func (x *Tensor) Conv(w *Tensor, window Window) *Tensor {
	g := x.graph
	if len(x.view.Shape) != 4 || len(w.view.Shape) != 4 || x.Dim(3) != w.Dim(3) {
		return g.Fail(fmt.Errorf("conv of %v with %v: want [B,H,W,C] and [O,KH,KW,C]", x, w))
	}
	stride, size, taps := max(window.Stride, 1), x.size(), w.size()
	room := size.Add(window.Before).Add(window.After).Sub(taps)
	if min(room.X, room.Y, window.Before.X, window.Before.Y, window.After.X, window.After.Y) < 0 {
		return g.Fail(fmt.Errorf("conv of %v with %v: the kernel does not fit the padded image", x, w))
	}
	if taps == image.Pt(1, 1) && stride == 1 && window.Before.Add(window.After) == (image.Point{}) {
		return x.MatMul(w.Reshape(w.Dim(0), -1).T())
	}
	if g.suitsWinograd(x, w, window) {
		return x.winograd(w)
	}
	x, w = x.inWholeLoads(3), w.inWholeLoads(3)

	forward := shaders.Patches{
		In: size, Out: room.Div(stride).Add(image.Pt(1, 1)), Taps: taps, Stride: stride, Padding: window.Before,
	}
	backward := forward
	backward.In, backward.Out, backward.Transposed = forward.Out, forward.In, true

	// If w is a permuted view, this is a copy with contiguous channels. The derivatives read it too.
	filters := g.valuesOnly(func() *Tensor { return w.Reshape(w.Dim(0), -1).Reshape(w.view.Shape...) })
	y := g.valuesOnly(func() *Tensor {
		return g.multiply(x.patches(forward), filters.Reshape(w.Dim(0), -1).factor()).
			Reshape(x.Dim(0), forward.Out.Y, forward.Out.X, w.Dim(0))
	})
	return y.derive("conv",
		edge{
			from:    x,
			tangent: func(dx *Tensor) *Tensor { return dx.Conv(filters, window) },
			gradient: func(gy *Tensor) *Tensor {
				// The sum runs over (tap, O), which are w's rows in another order.
				rows := filters.inWholeLoads(0).Permute(1, 2, 0, 3)
				weights := factor{Operand: rows.as(""), outer: w.Dim(3), depth: rows.view.Shape.Rows()}
				return g.multiply(gy.inWholeLoads(3).patches(backward), weights).Reshape(x.view.Shape...)
			},
		},
		edge{from: w, gradient: func(gy *Tensor) *Tensor {
			return g.contractRows(gy.Reshape(-1, w.Dim(0)).factor(), x.patches(forward)).Reshape(w.view.Shape...)
		}})
}

// size is the width and height of images, or of a kernel.
func (x *Tensor) size() image.Point { return image.Pt(x.Dim(2), x.Dim(1)) }

// inWholeLoads pads an axis of channels, so that no quad or octet spans two taps.
func (x *Tensor) inWholeLoads(axis int) *Tensor {
	load := 4
	if x.graph.tensorCores {
		load = 8
	}
	return x.Pad(axis, 0, roundUp(x.Dim(axis), load))
}

// patches presents images as a matrix [B·H′·W′, KH·KW·C].
func (x *Tensor) patches(p shaders.Patches) factor {
	p.Channels = x.Dim(3)
	return factor{
		Operand: x.as(""), patches: &p, alongDepth: true,
		outer: x.Dim(0) * p.Out.X * p.Out.Y, depth: p.Taps.X * p.Taps.Y * p.Channels,
	}
}

// Upsample repeats each pixel of [B,H,W,C] 2×2 times.
func (x *Tensor) Upsample() *Tensor {
	b, h, w, c := x.Dim(0), x.Dim(1), x.Dim(2), x.Dim(3)
	return x.Reshape(b, h, 1, w, 1, c).Broadcast(b, h, 2, w, 2, c).Reshape(b, 2*h, 2*w, c)
}

// Downsample averages each 2×2 cell of [B,H,W,C], for even H and W.
func (x *Tensor) Downsample() *Tensor {
	b, h, w, c := x.Dim(0), x.Dim(1)/2, x.Dim(2)/2, x.Dim(3)
	cells := x.Reshape(b, h, 2, w, 2, c)
	var sum *Tensor
	for corner := range 4 {
		sum = sum.plus(cells.Slice(2, corner/2, 1).Slice(4, corner%2, 1))
	}
	return sum.Scale(0.25).Reshape(b, h, w, c)
}
