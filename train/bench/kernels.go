package bench

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
)

type preparer = func(context.Context, *gpu.Engine) (workload, error)

func kernelGroups() []Group {
	square := product{512, 512, 512, false}
	layer := product{256, 1152, 4608, true} // the first layer of a SiT-XL/2 MLP, for one image
	return []Group{
		{"matmul 512×512×512", []preparer{square.on(gpu.Textbook), square.on(gpu.Tiled), square.on(gpu.Direct)}, false},
		{"linear layer 256×1152×4608", []preparer{layer.prepare}, false},
		{"conv 3×3, for each FLOP beside 512×512×512", []preparer{square.prepare, conv{4, 32, 64}.prepare, conv{1, 64, 192}.prepare, conv{16, 28, 12}.prepare}, true},
		{"elementwise", []preparer{fusedTail}, false},
	}
}

type product struct {
	m, k, n    int
	transposed bool // b is stored as a linear layer's weight is
}

func (p product) on(s gpu.Schedule) preparer {
	return func(ctx context.Context, e *gpu.Engine) (workload, error) { return p.prepare(ctx, e.With(s)) }
}

func (p product) prepare(ctx context.Context, e *gpu.Engine) (workload, error) {
	a, g := e.NewArena(), e.NewGraph()
	x, w := noise(p.m*p.k), noise(p.k*p.n)
	right, at := check.Given(a, g, w, p.k, p.n), func(k, col int) float32 { return w[k*p.n+col] }
	if p.transposed {
		right, at = right.Reshape(p.n, p.k).T(), func(k, col int) float32 { return w[col*p.k+k] }
	}
	load := workload{name: e.Schedule().String(), flops: 2 * float64(p.m*p.k*p.n)}
	return verified(ctx, a, load, check.Given(a, g, x, p.m, p.k).MatMul(right), func(i int) (sum float64) {
		for k := range p.k {
			sum += float64(x[i/p.n*p.k+k]) * float64(at(k, i%p.n))
		}
		return sum
	})
}

type conv struct{ images, side, channels int }

func (c conv) prepare(ctx context.Context, e *gpu.Engine) (workload, error) {
	a, g, n := e.NewArena(), e.NewGraph(), c.channels
	shape := gpu.Shape{c.images, c.side, c.side, n}
	x, w := noise(shape.Len()), noise(9*n*n)
	y := check.Given(a, g, x, shape...).Conv(check.Given(a, g, w, n, 3, 3, n), gpu.Same(3))
	return verified(ctx, a, workload{name: shape.String(), flops: g.FLOPs()}, y, func(i int) (sum float64) {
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

func fusedTail(ctx context.Context, e *gpu.Engine) (workload, error) {
	const n = 1 << 22
	a, g, x := e.NewArena(), e.NewGraph(), noise(2*n)
	y := check.Given(a, g, x[:n], n).SiLU().Add(check.Given(a, g, x[n:], n))
	return verified(ctx, a, workload{name: "silu(x) + y", bytes: 3 * 4 * n}, y, func(i int) float64 {
		return float64(x[i])/(1+math.Exp(-float64(x[i]))) + float64(x[n+i])
	})
}

// verified compiles y, and compares a spread of its elements with float64.
func verified(ctx context.Context, a *gpu.Arena, w workload, y *gpu.Tensor, want func(i int) float64) (_ workload, err error) {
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
	if err := plan.Run(ctx); err != nil {
		return w, err
	}
	got, err := out.Download(ctx)
	if err != nil {
		return w, err
	}
	for i := len(got) - 1; i >= 0; i -= 509 {
		if !(math.Abs(float64(got[i])-want(i)) < 1e-3) {
			return w, fmt.Errorf("%s is wrong on this device: element %d is %g, not %g", w.name, i, got[i], want(i))
		}
	}
	w.run, w.close = plan.Run, a.Release
	return w, nil
}

func noise(n int) []float32 {
	rng := rand.New(rand.NewPCG(uint64(n), 0))
	x := make([]float32, n)
	for i := range x {
		x[i] = 2*rng.Float32() - 1
	}
	return x
}
