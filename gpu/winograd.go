package gpu

import (
	"image"
	"slices"

	"github.com/remeanflow/remeanflow/shaders"
)

// Winograd's F(4×4, 3×3) takes 36 multiplications for a tile of 4×4 results, where a
// direct convolution takes 144 (Lavin and Gray 2016):
//
//	y = Aᵀ·[(G·w·Gᵀ) ∘ (Bᵀ·x·B)]·A
//
// Over all tiles and channels, that is a matrix product at each of the 36 points.
const winogradPoints = 36

// suitsWinograd reports whether the products save more than the transforms cost in
// memory traffic. The rounding differs, so for frozen weights it ignores the batch.
// Others are transformed on every run, which only enough tiles repay. Half precision
// is too coarse for it.
func (g *Graph) suitsWinograd(x, w *Tensor, window Window) bool {
	grid, narrowest := tileGrid(x.size()), 64
	if g.target.Schedule == Direct {
		narrowest = 32
	}
	window.Stride = max(window.Stride, 1) - 1
	tiles := grid.X * grid.Y
	return !g.plain && !g.half && w.size() == image.Pt(3, 3) && window == Same(3) &&
		min(w.Dim(0), w.Dim(3)) >= narrowest && min(x.Dim(1), x.Dim(2)) >= 3 && (w.view.Value.Frozen || x.Dim(0)*tiles >= 24) &&
		winogradPoints*tiles*max(w.Dim(0), w.Dim(3)) <= g.target.BindingBytes/4
}

// winograd is [Tensor.Conv] for a 3×3 kernel that keeps the size. The gradients
// transform x and w again, since their transforms are 2.25 and 4 times their size.
func (x *Tensor) winograd(w *Tensor) *Tensor {
	g, size := x.graph, x.size()
	if channels := w.Dim(3); winogradPoints*w.Dim(0)*channels > g.target.BindingBytes/4 {
		part := func(start, n int) *Tensor { return x.Slice(3, start, n).winograd(w.Slice(3, start, n)) }
		half := roundUp(channels/2, 4)
		return part(0, half).Add(part(half, channels-half))
	}
	at, bt, kernel := toomCook()
	convolve := func(x *Tensor, weights factor) *Tensor {
		products := g.multiply(x.toPoints(bt, 1).factor(), weights)
		if n := products.view.Value.Node; n != nil { // count it as the convolution that it stands for
			n.FLOPs = 2 * 9 * float64(x.view.Shape.Len()) * float64(weights.outer)
		}
		return products.toPixels(at, size)
	}
	weights := w.toPoints(kernel, 0) // [36,O,C]
	return g.valuesOnly(func() *Tensor { return convolve(x, weights.factor()) }).derive("conv",
		edge{
			from:    x,
			tangent: func(dx *Tensor) *Tensor { return convolve(dx, weights.factor()) },
			gradient: func(gy *Tensor) *Tensor { // by the kernel turned half round, from outputs to inputs
				return convolve(gy, w.toPoints(mirrored(kernel), 0).factor().transposed())
			},
		},
		edge{from: w, gradient: func(gy *Tensor) *Tensor {
			return g.contractRows(gy.toPoints(transposed(at), 0).factor(), x.toPoints(bt, 1).factor()).toPixels(transposed(kernel), w.size())
		}})
}

func tileGrid(size image.Point) image.Point { return image.Pt(ceilDiv(size.X, 4), ceilDiv(size.Y, 4)) }

// toPoints maps images [B,H,W,C] to [36,tiles,C]. It has no derivative.
func (x *Tensor) toPoints(a [][]float64, padding int) *Tensor {
	body := shaders.Winograd{A: a, ToPoints: true, Pixels: x.size(), Grid: tileGrid(x.size()), Padding: padding}
	body.Rows, body.Cols = x.Dim(0)*body.Grid.X*body.Grid.Y, x.Dim(3)
	return x.graph.kernel(Shape{winogradPoints, body.Rows, body.Cols}, body, x.as("x"))
}

// toPixels is the other direction, to images of a size.
func (x *Tensor) toPixels(a [][]float64, size image.Point) *Tensor {
	body := shaders.Winograd{A: a, Pixels: size, Grid: tileGrid(size)}
	body.Rows, body.Cols = x.Dim(1), x.Dim(2)
	return x.graph.kernel(Shape{body.Rows / (body.Grid.X * body.Grid.Y), size.Y, size.X, body.Cols}, body, x.as("x"))
}

// toomCook returns Aᵀ [4,6], Bᵀ [6,6] and G [6,3], which evaluate polynomials at five
// places and at infinity, and interpolate. These places round several times less than
// the usual 0, ±1 and ±2 (Vincent et al. 2017).
func toomCook() (at, bt, g [][]float64) {
	places := []float64{0, 0.625, -0.625, 1.5, -1.5}
	// withRoots is the six coefficients of Π(x − root), from the constant up.
	withRoots := func(roots []float64) []float64 {
		c := []float64{1, 0, 0, 0, 0, 0}
		for _, root := range roots {
			for i := len(c) - 1; i > 0; i-- {
				c[i] = c[i-1] - root*c[i]
			}
			c[0] *= -root
		}
		return c
	}
	var a [][]float64
	for i, p := range places {
		others, scale := slices.Delete(slices.Clone(places), i, i+1), 1.0
		for _, q := range others {
			scale /= p - q
		}
		a, bt = append(a, []float64{1, p, p * p, p * p * p}), append(bt, withRoots(others))
		g = append(g, []float64{scale, scale * p, scale * p * p})
	}
	return transposed(append(a, []float64{0, 0, 0, 1})), append(bt, withRoots(places)), append(g, []float64{0, 0, 1})
}

func transposed(a [][]float64) [][]float64 {
	t := make([][]float64, len(a[0]))
	for _, row := range a {
		for j, x := range row {
			t[j] = append(t[j], x)
		}
	}
	return t
}

// mirrored reverses the columns.
func mirrored(a [][]float64) [][]float64 {
	columns := transposed(a)
	slices.Reverse(columns)
	return transposed(columns)
}
