package check

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/remeanflow/remeanflow/gpu"
)

func attention(name string, in input) op {
	return op{"attention " + name, []input{in}, in.shape[1] * in.shape[4],
		func(x tensors) *gpu.Tensor { return x[0].Attention() },
		func(x []tensor) tensor { return x[0].attention() }}
}

func attentionOps() []op {
	return []op{
		attention("of ragged length and width", batch(4, 67, 3, 3, 7)),
		attention("with scores far past exp's range", batch(1, 30, 3, 1, 8).with(func(x float64) float64 { return x + 6 })),
		attention("of a short, ragged length", batch(4, 21, 3, 3, 7)),
		attention("of width 128", batch(1, 10, 3, 2, 128)),
		attention("of 4,096 tokens of width 72", batch(1, 4096, 3, 1, 72)),
		{"softmax", []input{batch(4, 3, 37).with(func(x float64) float64 { return 3*x - 200 })}, 37,
			func(x tensors) *gpu.Tensor { return x[0].Softmax() },
			func(x []tensor) tensor { return x[0].softmax() }},
	}
}

func (x tensor) softmax() tensor {
	y := tensor{x.shape, slices.Clone(x.data)}
	for row := range slices.Chunk(y.data, x.shape[len(x.shape)-1]) {
		largest := floats.Max(row)
		for i, v := range row {
			row[i] = math.Exp(v - largest)
		}
		floats.Scale(1/floats.Sum(row), row)
	}
	return y
}

func (x tensor) attention() tensor {
	b, t, h, d := x.shape[0], x.shape[1], x.shape[3], x.shape[4]
	y := tensor{shape: gpu.Shape{b, h, t, d}}
	for head := range slices.Chunk(x.permute(0, 3, 2, 1, 4).data, 3*t*d) {
		part := func(i int) tensor { return tensor{gpu.Shape{t, d}, head[i*t*d:][:t*d]} }
		scores := part(0).apply(times(1 / math.Sqrt(float64(d)))).matMul(part(1).permute(1, 0))
		y.data = append(y.data, scores.softmax().matMul(part(2)).data...)
	}
	return y.permute(0, 2, 1, 3)
}
