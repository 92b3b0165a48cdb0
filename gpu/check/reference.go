package check

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/remeanflow/remeanflow/gpu"
)

// A tensor is dense, row-major float64. Its methods are the references: plain
// loops that share no code with the engine.
type tensor struct {
	shape gpu.Shape
	data  []float64
}

// normal draws numbers that float32 holds exactly.
func normal(rng *rand.Rand, shape gpu.Shape) tensor {
	return tabulate(shape, func([]int) float64 { return float64(float32(rng.NormFloat64())) })
}

// tabulate fills a tensor from a function of the index.
func tabulate(shape gpu.Shape, f func(index []int) float64) tensor {
	x := tensor{shape, make([]float64, shape.Len())}
	index := make([]int, len(shape))
	for i := range x.data {
		x.data[i] = f(index)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			if index[axis]++; index[axis] < shape[axis] {
				break
			}
			index[axis] = 0
		}
	}
	return x
}

// at reads an element, broadcasting as NumPy does.
func (x tensor) at(index ...int) float64 {
	offset := 0
	for axis, size := range x.shape {
		offset = offset*size + min(index[len(index)-len(x.shape)+axis], size-1)
	}
	return x.data[offset]
}

func (x tensor) float32s() []float32 {
	out := make([]float32, len(x.data))
	for i, v := range x.data {
		out[i] = float32(v)
	}
	return out
}

func fromFloat32s(data []float32) []float64 {
	out := make([]float64, len(data))
	for i, v := range data {
		out[i] = float64(v)
	}
	return out
}

func (x tensor) apply(f func(float64) float64) tensor {
	return tabulate(x.shape, func(i []int) float64 { return f(x.at(i...)) })
}

// zip combines x with a y that broadcasts to it.
func (x tensor) zip(y tensor, f func(a, b float64) float64) tensor {
	return tabulate(x.shape, func(i []int) float64 { return f(x.at(i...), y.at(i...)) })
}

func (x tensor) add(y tensor) tensor { return x.zip(y, func(a, b float64) float64 { return a + b }) }
func (x tensor) mul(y tensor) tensor { return x.zip(y, func(a, b float64) float64 { return a * b }) }

func (x tensor) reshape(shape ...int) tensor { return tensor{shape, x.data} }

func (x tensor) permute(axes ...int) tensor {
	shape, from := make(gpu.Shape, len(axes)), make([]int, len(axes))
	for i, axis := range axes {
		shape[i] = x.shape[axis]
	}
	return tabulate(shape, func(index []int) float64 {
		for i, axis := range axes {
			from[axis] = index[i]
		}
		return x.at(from...)
	})
}

func (x tensor) slice(axis, start, n int) tensor {
	shape := slices.Clone(x.shape)
	shape[axis] = n
	return tabulate(shape, func(index []int) float64 { return x.at(moved(index, axis, start)...) })
}

func (x tensor) concat(axis int, y tensor) tensor {
	return tabulate(moved(x.shape, axis, y.shape[axis]), func(index []int) float64 {
		if index[axis] < x.shape[axis] {
			return x.at(index...)
		}
		return y.at(moved(index, axis, -x.shape[axis])...)
	})
}

func moved(index []int, axis, by int) []int {
	index = slices.Clone(index)
	index[axis] += by
	return index
}

func (x tensor) sum(axis int) tensor {
	shape := slices.Clone(x.shape)
	shape[axis] = 1
	return tabulate(shape, func(index []int) (sum float64) {
		from := slices.Clone(index)
		for from[axis] = 0; from[axis] < x.shape[axis]; from[axis]++ {
			sum += x.at(from...)
		}
		return sum
	})
}

func (x tensor) matMul(w tensor) tensor {
	var c mat.Dense
	c.Mul(mat.NewDense(len(x.data)/w.shape[0], w.shape[0], x.data), mat.NewDense(w.shape[0], w.shape[1], w.data))
	return tensor{append(slices.Clone(x.shape[:len(x.shape)-1]), w.shape[1]), c.RawMatrix().Data}
}

func (x tensor) layerNorm(epsilon float64) tensor {
	y := tensor{shape: x.shape}
	for row := range slices.Chunk(x.data, x.shape[len(x.shape)-1]) {
		mean, variance := stat.PopMeanVariance(row, nil)
		for _, v := range row {
			y.data = append(y.data, (v-mean)/math.Sqrt(variance+epsilon))
		}
	}
	return y
}

func silu(x float64) float64 { return x / (1 + math.Exp(-x)) }

func gelu(x float64) float64 {
	return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
}
