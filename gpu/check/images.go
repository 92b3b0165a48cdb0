package check

import (
	"context"
	"image"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/remeanflow/remeanflow/gpu"
)

func conv(name string, x, w input, window gpu.Window) op {
	return op{"conv " + name, []input{x, w}, max(x.shape[:3].Len(), w.shape[1:].Len()),
		func(x tensors) *gpu.Tensor { return x[0].Conv(x[1], window) },
		func(x []tensor) tensor { return x[0].conv(x[1], window) }}
}

func imageOps() []op {
	return []op{
		conv("3×3, ragged channels", batch(4, 5, 7, 3), weight(6, 3, 3, 3), gpu.Same(3)),
		conv("3×3, whole quads", batch(2, 8, 8, 16), weight(40, 3, 3, 16), gpu.Same(3)),
		conv("3×3 by Winograd, ragged", batch(4, 5, 10, 66), weight(65, 3, 3, 66), gpu.Same(3)),
		conv("1×1", batch(2, 3, 5, 6), weight(7, 1, 1, 6), gpu.Same(1)),
		conv("at stride 2, padded on one side", batch(2, 8, 6, 4), weight(4, 3, 3, 4), gpu.Window{Stride: 2, After: image.Pt(1, 1)}),
		conv("2×5 at stride 3, with pixels left over", batch(2, 9, 11, 5), weight(3, 2, 5, 5), gpu.Window{Stride: 3, Before: image.Pt(2, 1)}),
		conv("with a gradient longer than 65,535", batch(1, 257, 257, 1), weight(2, 3, 3, 1), gpu.Same(3)),
		{"upsample", []input{batch(4, 3, 5, 6)}, 4,
			func(x tensors) *gpu.Tensor { return x[0].Upsample() },
			func(x []tensor) tensor {
				return tabulate(gpu.Shape{4, 6, 10, 6}, func(i []int) float64 { return x[0].at(i[0], i[1]/2, i[2]/2, i[3]) })
			}},
		{"downsample", []input{batch(4, 6, 10, 5)}, 4,
			func(x tensors) *gpu.Tensor { return x[0].Downsample() },
			func(x []tensor) tensor {
				return x[0].reshape(4, 3, 2, 5, 2, 5).sum(2).sum(4).reshape(4, 3, 5, 5).apply(times(0.25))
			}},
	}
}

func (x tensor) conv(w tensor, window gpu.Window) tensor {
	stride := max(window.Stride, 1)
	height := (x.shape[1]+window.Before.Y+window.After.Y-w.shape[1])/stride + 1
	width := (x.shape[2]+window.Before.X+window.After.X-w.shape[2])/stride + 1
	return tabulate(gpu.Shape{x.shape[0], height, width, w.shape[0]}, func(i []int) (sum float64) {
		for ky := range w.shape[1] {
			for kx := range w.shape[2] {
				at := image.Pt(i[2]*stride+kx, i[1]*stride+ky).Sub(window.Before)
				if !at.In(image.Rect(0, 0, x.shape[2], x.shape[1])) {
					continue
				}
				for c := range w.shape[3] {
					sum += x.at(i[0], at.Y, at.X, c) * w.at(i[3], ky, kx, c)
				}
			}
		}
		return sum
	})
}

// checkPooling stands apart, since pooling has no derivatives.
func checkPooling(ctx context.Context, a *gpu.Arena, t *tally) error {
	x := normal(rand.New(rand.NewPCG(1, 2)), gpu.Shape{2, 6, 7, 5})
	given := Given(a, a.Engine().NewGraph(), x.float32s(), x.shape...)
	got, err := Evaluate(ctx, a, given.MaxPool(2), given.MeanPool(1))
	if err != nil {
		return err
	}
	window := func(i []int, top, left int) (values []float64) {
		for y := max(top, 0); y < min(top+3, x.shape[1]); y++ {
			for col := max(left, 0); col < min(left+3, x.shape[2]); col++ {
				values = append(values, x.at(i[0], y, col, i[3]))
			}
		}
		return values
	}
	t.compare("the largest", got[0], tabulate(gpu.Shape{2, 2, 3, 5}, func(i []int) float64 { return floats.Max(window(i, 2*i[1], 2*i[2])) }).data, 0)
	t.compare("the mean", got[1], tabulate(x.shape, func(i []int) float64 { return stat.Mean(window(i, i[1]-1, i[2]-1), nil) }).data, tolerance(9))
	return nil
}
