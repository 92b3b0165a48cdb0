package check

import (
	"context"
	"errors"
	"image"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
)

// tensorCoreCases reach the cooperative GEMM through each kind of operand and epilogue.
func tensorCoreCases() (cases []Case) {
	for _, o := range []op{
		product("ragged on every axis", size{65, 33, 127}, false, false),
		product("both transposed, in whole octets", size{24, 48, 64}, true, true),
		product("a sum longer than 65,535", size{3, 70_001, 17}, false, true),
		product("a gradient in many parts", size{20_003, 16, 24}, false, true),
		product("in large tiles", size{1401, 36, 1276}, false, true),
		conv("3×3, ragged channels", batch(4, 5, 7, 19), weight(18, 3, 3, 19), gpu.Same(3)),
		conv("2×5 at stride 3, with pixels left over", batch(2, 9, 11, 16), weight(24, 2, 5, 16), gpu.Window{Stride: 3, Before: image.Pt(2, 1)}),
		attention("of a short, ragged length", batch(4, 21, 3, 3, 24)),
		gatedBlock(),
	} {
		cases = append(cases, Case{Name: o.name, run: o.run})
	}
	return append(cases, Case{Name: "sums in f32", run: checkWideSums})
}

// checkWideSums makes one row too large as an operand. Another row's sum passes f16's range
// on its way, and ends in a term that f16 would lose.
func checkWideSums(ctx context.Context, a *gpu.Arena, t *tally) error {
	const k, n = 48, 16
	g, x := a.Engine().NewGraph(), make([]float32, 2*k)
	x[0], x[k], x[k+1], x[k+16], x[k+32], x[k+33] = 7e4, 6e4, 6e4, 1, -6e4, -6e4
	sums := Given(a, g, x, 2, k).MatMul(g.Table(slices.Repeat([]float32{1}, k*n)).Reshape(k, n))
	got, err := Evaluate(ctx, a, sums.Clamp(-10, 10))
	if err != nil {
		return err
	}
	if !math.IsNaN(float64(got[0][0])) {
		return errors.New("an overflow went unnoticed")
	}
	t.compare("the sum", got[0][n:], slices.Repeat([]float64{1}, n), 0)
	return nil
}
