package check

import (
	"fmt"
	"math"

	"github.com/remeanflow/remeanflow/gpu"
)

type tensors = []*gpu.Tensor

func positive(x float64) float64 { return 0.25 + x*x }

func times(c float64) func(float64) float64 { return func(x float64) float64 { return c * x } }

func unary(name string, in input, device func(*gpu.Tensor) *gpu.Tensor, reference func(float64) float64) op {
	return op{name, []input{in}, 1,
		func(x tensors) *gpu.Tensor { return device(x[0]) },
		func(x []tensor) tensor { return x[0].apply(reference) }}
}

func binary(name string, a, b input, device func(a, b *gpu.Tensor) *gpu.Tensor, reference func(a, b float64) float64) op {
	return op{name, []input{a, b}, a.shape.Len() / b.shape.Len(),
		func(x tensors) *gpu.Tensor { return device(x[0], x[1]) },
		func(x []tensor) tensor { return x[0].zip(x[1], reference) }}
}

func elementwiseOps() []op {
	ragged := batch(7, 3, 13)
	add := func(a, b float64) float64 { return a + b }
	mul := func(a, b float64) float64 { return a * b }
	return []op{
		unary("exp", ragged, (*gpu.Tensor).Exp, math.Exp),
		unary("log", ragged.with(positive), (*gpu.Tensor).Log, math.Log),
		unary("sin, far outside ±π", ragged.with(times(20)), (*gpu.Tensor).Sin, math.Sin),
		unary("cos, far outside ±π", ragged.with(times(20)), (*gpu.Tensor).Cos, math.Cos),
		unary("silu", ragged, (*gpu.Tensor).SiLU, silu),
		unary("silu, where exp overflows", batch(8, 16).with(times(100)), (*gpu.Tensor).SiLU, silu),
		unary("gelu", ragged, (*gpu.Tensor).GELU, gelu),
		unary("gelu, where tanh overflows", batch(8, 16).with(times(30)), (*gpu.Tensor).GELU, gelu),
		unary("sqrt", ragged.with(positive), (*gpu.Tensor).Sqrt, math.Sqrt),
		unary("pow", ragged.with(positive),
			func(x *gpu.Tensor) *gpu.Tensor { return x.Pow(-0.75) },
			func(x float64) float64 { return math.Pow(x, -0.75) }),
		unary("clamp", ragged,
			func(x *gpu.Tensor) *gpu.Tensor { return x.Clamp(-0.5, 1) },
			func(x float64) float64 { return min(max(x, -0.5), 1) }),
		unary("scale and shift", batch(5, 1),
			func(x *gpu.Tensor) *gpu.Tensor { return x.Scale(-3).Shift(0.5) },
			func(x float64) float64 { return -3*x + 0.5 }),
		unary("where", batch(6, 9),
			func(x *gpu.Tensor) *gpu.Tensor { return x.Where(x.Clamp(0, 1)) },
			func(x float64) float64 { return max(x, 0) }),
		binary("add", ragged, ragged, (*gpu.Tensor).Add, add),
		binary("add a bias", batch(7, 5, 12), weight(12), (*gpu.Tensor).Add, add),
		binary("add a number for each row", ragged, batch(7, 1, 1), (*gpu.Tensor).Add, add),
		binary("sub", ragged, batch(7, 3, 1), (*gpu.Tensor).Sub, func(a, b float64) float64 { return a - b }),
		binary("mul by a gate", batch(4, 5, 3, 8), batch(4, 1, 1, 8), (*gpu.Tensor).Mul, mul),
		binary("mul along two separate axes", batch(4, 5, 3, 7), weight(5, 1, 7), (*gpu.Tensor).Mul, mul),
		binary("mul by a gain with no axes", ragged, weight(), (*gpu.Tensor).Mul, mul),
		binary("div", ragged, batch(7, 1, 13).with(positive), (*gpu.Tensor).Div, func(a, b float64) float64 { return a / b }),
	}
}

func viewOps() []op {
	concat := func(name string, a, b input, axis int) op {
		return op{name, []input{a, b}, 1,
			func(x tensors) *gpu.Tensor { return x[0].Concat(axis, x[1]) },
			func(x []tensor) tensor { return x[0].concat(axis, x[1]) }}
	}
	return []op{
		{"reshape", []input{batch(7, 6, 5)}, 1,
			func(x tensors) *gpu.Tensor { return x[0].SiLU().Reshape(7, -1, 3).SiLU() },
			func(x []tensor) tensor { return x[0].apply(silu).reshape(7, 10, 3).apply(silu) }},
		{"permute, then a reshape that must copy", []input{batch(4, 3, 5, 8)}, 1,
			func(x tensors) *gpu.Tensor { return x[0].Permute(0, 3, 1, 2).Reshape(4, 12, 10) },
			func(x []tensor) tensor { return x[0].permute(0, 3, 1, 2).reshape(4, 12, 10) }},
		{"slices of the last axis, in whole quads and not", []input{batch(4, 3, 24)}, 1,
			func(x tensors) *gpu.Tensor { return x[0].Slice(2, 4, 8).Mul(x[0].Slice(2, 9, 8)) },
			func(x []tensor) tensor { return x[0].slice(2, 4, 8).mul(x[0].slice(2, 9, 8)) }},
		{"slice of rows", []input{weight(9, 5)}, 1,
			func(x tensors) *gpu.Tensor { return x[0].SiLU().Slice(0, 2, 4) },
			func(x []tensor) tensor { return x[0].apply(silu).slice(0, 2, 4) }},
		concat("concat of channels, ragged", batch(4, 3, 3), batch(4, 3, 1), 2),
		concat("concat of channels, in whole quads", batch(4, 3, 8), batch(4, 3, 4), 2),
		concat("concat on a middle axis", batch(4, 3, 2, 6), batch(4, 2, 2, 6), 1),
		{"a result meets its own transpose", []input{weight(8, 8)}, 1,
			func(x tensors) *gpu.Tensor { y := x[0].SiLU(); return y.Mul(y.T()) },
			func(x []tensor) tensor { y := x[0].apply(silu); return y.mul(y.permute(1, 0)) }},
	}
}

func sumOps() []op {
	sum := func(name string, in input, axis int) op {
		return op{name, []input{in}, in.shape[axis],
			func(x tensors) *gpu.Tensor { return x[0].Sum(axis) },
			func(x []tensor) tensor { return x[0].sum(axis) }}
	}
	return []op{
		sum("sum of rows", batch(7, 3, 131), 2),
		sum("sum of rows longer than 65,535", batch(4, 70_001), 1),
		sum("sum of a middle axis", batch(4, 37, 6), 1),
		sum("sum of columns longer than 65,535", weight(70_001, 5), 0),
		{"mean of a product", []input{batch(5, 787), batch(5, 787)}, 787,
			func(x tensors) *gpu.Tensor { return x[0].Mul(x[1]).Mean(-1) },
			func(x []tensor) tensor { return x[0].mul(x[1]).sum(1).apply(times(1.0 / 787)) }},
	}
}

type size struct{ m, k, n int }

func product(name string, s size, transposeA, transposeB bool) op {
	inputs := []input{batch(s.m, s.k), weight(s.k, s.n)}
	axes := [2][]int{{0, 1}, {0, 1}}
	if transposeA {
		inputs[0], axes[0] = weight(s.k, s.m), []int{1, 0}
	}
	if transposeB {
		inputs[1], axes[1] = weight(s.n, s.k), []int{1, 0}
	}
	return op{fmt.Sprintf("matmul %d×%d×%d, %s", s.m, s.k, s.n, name), inputs, max(s.m, s.k, s.n),
		func(x tensors) *gpu.Tensor { return x[0].Permute(axes[0]...).MatMul(x[1].Permute(axes[1]...)) },
		func(x []tensor) tensor { return x[0].permute(axes[0]...).matMul(x[1].permute(axes[1]...)) }}
}

// A product's gradients are products with the other transposes, so each case
// runs three layouts. Between them the shapes pick every tile of the GPU schedule.
func productOps() []op {
	return []op{
		product("a single element", size{1, 1, 1}, false, false),
		product("ragged on every axis", size{65, 33, 127}, false, false),
		product("b transposed", size{19, 50, 35}, false, true),
		product("a transposed", size{21, 18, 9}, true, false),
		product("both transposed, in whole quads", size{24, 48, 64}, true, true),
		product("a sum longer than 65,535", size{3, 70_001, 5}, false, true),
		product("a gradient longer than 65,535", size{270_003, 4, 3}, false, true),
		product("in medium tiles", size{602, 20, 604}, false, true),
		product("in tall tiles", size{13_000, 20, 60}, false, false),
		product("in wide tiles", size{60, 20, 13_000}, false, true),
		product("in large tiles", size{1401, 36, 1276}, false, true),
	}
}

func layerOps() []op {
	const epsilon = 1e-6
	norm := func(name string, in input) op {
		return op{name, []input{in}, in.shape[len(in.shape)-1],
			func(x tensors) *gpu.Tensor { return x[0].LayerNorm(epsilon) },
			func(x []tensor) tensor { return x[0].layerNorm(epsilon) }}
	}
	ids := []float32{4, 0, 4, 10, 7, 4, 0}
	return []op{
		norm("layer norm, ragged", batch(7, 3, 37)),
		norm("layer norm, wide", batch(5, 1152)),
		norm("layer norm of rows longer than 65,535", batch(3, 140_002)),
		norm("layer norm with a large mean", batch(4, 64).with(func(x float64) float64 { return x + 20 })),
		{"unit norm", []input{batch(7, 3, 37)}, 37,
			func(x tensors) *gpu.Tensor { return x[0].UnitNorm(0.1) },
			func(x []tensor) tensor {
				return x[0].zip(x[0].mul(x[0]).sum(2), func(x, squares float64) float64 { return x / (0.1 + math.Sqrt(squares/37)) })
			}},
		{"group norm", []input{batch(3, 5, 7, 12)}, 5 * 7 * 3,
			func(x tensors) *gpu.Tensor { return x[0].GroupNorm(4, epsilon) },
			func(x []tensor) tensor {
				groups := x[0].reshape(3, 35, 4, 3).permute(0, 2, 1, 3).reshape(3, 4, 105)
				return groups.layerNorm(epsilon).reshape(3, 4, 35, 3).permute(0, 2, 1, 3).reshape(3, 5, 7, 12)
			}},
		{"lookup with repeated ids", []input{weight(11, 13)}, len(ids),
			func(x tensors) *gpu.Tensor { return x[0].Lookup(x[0].Graph().Table(ids)) },
			func(x []tensor) tensor {
				return tabulate(gpu.Shape{len(ids), 13}, func(i []int) float64 { return x[0].at(int(ids[i[0]]), i[1]) })
			}},
		gatedBlock(),
	}
}

func gatedBlock() op {
	const epsilon = 1e-6
	return op{"a gated residual block, fused", []input{batch(5, 6, 20), weight(20, 20), weight(20), batch(5, 1, 20)}, 30,
		func(x tensors) *gpu.Tensor {
			return x[0].Add(x[0].LayerNorm(epsilon).Add(x[3]).MatMul(x[1].T()).Add(x[2]).GELU().Mul(x[3]))
		},
		func(x []tensor) tensor {
			return x[0].add(x[0].layerNorm(epsilon).add(x[3]).matMul(x[1].permute(1, 0)).add(x[2]).apply(gelu).mul(x[3]))
		}}
}
