package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
)

// kernelCases are at the shapes of SiT-XL/2 and EDM2-S, for 16 images, or for one on
// a software driver.
func (b *Bench) kernelCases() (cases []recipe) {
	images := 16
	if b.software() {
		images = 1
	}
	for _, s := range []gpu.Schedule{gpu.Textbook, gpu.Tiled, gpu.Direct} {
		cases = append(cases, recipe{"matmul 512×512×512", s.String(), gpu.Single, func(ctx context.Context, e *gpu.Engine) (workload, error) {
			return product{m: 512, k: 512, n: 512}.prepare(ctx, e.With(s))
		}})
	}
	tokens := 256 * images
	for _, p := range []product{{tokens, 1152, 3456, true}, {tokens, 1152, 1152, true}, {tokens, 1152, 4608, true}, {tokens, 4608, 1152, true}} {
		cases = append(cases, recipe{"linear", fmt.Sprintf("%d×%d×%d", p.m, p.k, p.n), gpu.Half, p.prepare})
	}
	both := func(group, name string, prepare func(context.Context, *gpu.Engine) (workload, error)) {
		cases = append(cases, recipe{group, name, gpu.Half, prepare}, recipe{group, name + " plain", gpu.Single, func(ctx context.Context, e *gpu.Engine) (workload, error) {
			return prepare(ctx, e.Plain())
		}})
	}
	for _, c := range []conv{{images, 64, 192}, {images, 32, 384}, {images, 16, 576}, {images, 8, 768}} {
		both("conv 3×3", c.shape().String(), c.prepare)
	}
	for _, a := range []attention{{images, 256, 16, 72}, {images, 256, 9, 64}} {
		both("attention", gpu.Shape{a.images, a.tokens, a.heads, a.width}.String(), a.prepare)
	}
	return append(cases,
		recipe{"memory", "layer norm", gpu.Single, func(ctx context.Context, e *gpu.Engine) (workload, error) { return layerNorm(ctx, e, 4*tokens, 1152) }},
		recipe{"memory", "silu(x) + y", gpu.Single, func(ctx context.Context, e *gpu.Engine) (workload, error) { return fusedTail(ctx, e, images<<21) }})
}

type product struct {
	m, k, n    int
	transposed bool // b is stored as a linear layer's weight is
}

func (p product) prepare(ctx context.Context, e *gpu.Engine) (workload, error) {
	a, g := e.NewArena(), e.NewGraph()
	x, w := noise(p.m*p.k), noise(p.k*p.n)
	right, at := g.Table(w).Reshape(p.k, p.n), func(k, col int) float32 { return w[k*p.n+col] }
	if p.transposed {
		right, at = right.Reshape(p.n, p.k).T(), func(k, col int) float32 { return w[col*p.k+k] }
	}
	return verified(ctx, a, 0, check.Given(a, g, x, p.m, p.k).MatMul(right), func(i int) (sum float64) {
		for k := range p.k {
			sum += float64(x[i/p.n*p.k+k]) * float64(at(k, i%p.n))
		}
		return sum
	})
}

// A conv has frozen weights, as a teacher's have.
type conv struct{ images, side, channels int }

func (c conv) shape() gpu.Shape { return gpu.Shape{c.images, c.side, c.side, c.channels} }

func (c conv) prepare(ctx context.Context, e *gpu.Engine) (workload, error) {
	a, g, n := e.NewArena(), e.NewGraph(), c.channels
	x, w := noise(c.shape().Len()), noise(9*n*n)
	y := check.Given(a, g, x, c.shape()...).Conv(g.Table(w).Reshape(n, 3, 3, n), gpu.Same(3))
	return verified(ctx, a, 0, y, func(i int) (sum float64) {
		pixel := i / n
		for tap := range 9 {
			dy, dx := tap/3-1, tap%3-1
			if row, col := pixel/c.side%c.side+dy, pixel%c.side+dx; min(row, col) < 0 || max(row, col) >= c.side {
				continue
			}
			for k := range n {
				sum += float64(x[(pixel+dy*c.side+dx)*n+k]) * float64(w[(i%n*9+tap)*n+k])
			}
		}
		return sum
	})
}

type attention struct{ images, tokens, heads, width int }

func (s attention) prepare(ctx context.Context, e *gpu.Engine) (workload, error) {
	a, g, all := e.NewArena(), e.NewGraph(), s.heads*s.width
	x := noise(s.images * s.tokens * 3 * all)
	return verified(ctx, a, 0, check.Given(a, g, x, s.images, s.tokens, 3, s.heads, s.width).Attention(), func(i int) float64 {
		query, head := i/all, i%all/s.width*s.width
		var weights, values []float64
		for j := range s.tokens {
			key, score := query/s.tokens*s.tokens+j, 0.0
			for d := range s.width {
				score += float64(x[3*query*all+head+d]) * float64(x[(3*key+1)*all+head+d])
			}
			weights, values = append(weights, math.Exp(score/math.Sqrt(float64(s.width)))), append(values, float64(x[(3*key+2)*all+i%all]))
		}
		return floats.Dot(weights, values) / floats.Sum(weights)
	})
}

func layerNorm(ctx context.Context, e *gpu.Engine, rows, cols int) (workload, error) {
	a, g, x := e.NewArena(), e.NewGraph(), noise(rows*cols)
	return verified(ctx, a, 2*4*len(x), check.Given(a, g, x, rows, cols).LayerNorm(0), func(i int) float64 {
		var row []float64
		for _, v := range x[i/cols*cols:][:cols] {
			row = append(row, float64(v))
		}
		mean, deviation := stat.PopMeanStdDev(row, nil)
		return (float64(x[i]) - mean) / deviation
	})
}

func fusedTail(ctx context.Context, e *gpu.Engine, n int) (workload, error) {
	a, g, x := e.NewArena(), e.NewGraph(), noise(2*n)
	y := check.Given(a, g, x[:n], n).SiLU().Add(check.Given(a, g, x[n:], n))
	return verified(ctx, a, 3*4*n, y, func(i int) float64 {
		return float64(x[i])/(1+math.Exp(-float64(x[i]))) + float64(x[n+i])
	})
}

func copying(ctx context.Context, e *gpu.Engine, n int) (workload, error) {
	a, g, x := e.NewArena(), e.NewGraph(), noise(n)
	return verified(ctx, a, 2*4*n, check.Given(a, g, x, n).Scale(2), func(i int) float64 { return 2 * float64(x[i]) })
}

// verified compiles y, which moves so many bytes or else multiplies matrices, and compares
// a spread of its elements with float64.
func verified(ctx context.Context, a *gpu.Arena, bytes int, y *gpu.Tensor, want func(i int) float64) (w workload, err error) {
	defer func() {
		if err != nil {
			a.Release()
		}
	}()
	out := a.Floats(y.Shape()...)
	y.Graph().Write(out, y)
	plan, err := a.Compile(ctx, y.Graph())
	if err != nil {
		return w, err
	}
	if a.Engine().Offline() {
		return workload{plans: []*gpu.Plan{plan}, close: a.Release}, nil
	}
	if err := plan.Run(ctx); err != nil {
		return w, err
	}
	all, err := out.Download(ctx)
	if err != nil {
		return w, err
	}
	var got, wanted []float32
	for i := len(all) - 1; i >= 0; i -= len(all)/1000 | 1 {
		got, wanted = append(got, all[i]), append(wanted, float32(want(i)))
	}
	if err := agree(got, wanted, tolerance(a.Engine(), 3e-5)); err != nil {
		return w, err
	}
	return workload{
		flops: y.Graph().FLOPs(), bytes: float64(bytes), plans: []*gpu.Plan{plan}, time: repeating(a.Engine(), plan.Run), close: a.Release,
	}, nil
}

// tolerance is that of f32, unless the engine is in f16.
func tolerance(e *gpu.Engine, single float64) float64 {
	if e.Precision() == gpu.Half {
		return 1e-2
	}
	return single
}

// agree holds the largest difference to a share of the largest value.
func agree(got, want []float32, share float64) error {
	var difference, scale float64
	for i, w := range want {
		difference, scale = max(difference, math.Abs(float64(got[i]-w))), max(scale, math.Abs(float64(w)))
	}
	if !(difference <= share*scale) {
		return fmt.Errorf("the answer is wrong on this device, by %.3g in values up to %.3g", difference, scale)
	}
	return nil
}

// noise is uniform in [−1, 1].
func noise(n int) []float32 {
	rng := rand.NewPCG(uint64(n), 0)
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(int32(rng.Uint64())) / (1 << 31)
	}
	return x
}
