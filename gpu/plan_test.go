package gpu_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/gpu/gputest"
)

func compile(t *testing.T, a *gpu.Arena, g *gpu.Graph) *gpu.Plan {
	t.Helper()
	plan, err := a.Compile(t.Context(), g)
	require.NoError(t, err)
	return plan
}

func kernelNames(p *gpu.Plan) (names []string) {
	for _, k := range p.Kernels() {
		names = append(names, k.Name)
	}
	return names
}

func download(t *testing.T, a *gpu.Array) []float32 {
	t.Helper()
	data, err := a.Download(t.Context())
	require.NoError(t, err)
	return data
}

func noise(seed uint64, n int) []float32 {
	rng, x := rand.New(rand.NewPCG(seed, 0)), make([]float32, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return x
}

func TestKernelCounts(t *testing.T) {
	const product = "matmul_tiled"
	for _, tc := range []struct {
		name  string
		build func(x, w *gpu.Tensor) *gpu.Tensor
		want  []string
	}{
		{"a tail joins its product", func(x, w *gpu.Tensor) *gpu.Tensor {
			return x.MatMul(w.T()).Shift(1).SiLU().Add(x)
		}, []string{product}},
		{"unused work is pruned", func(x, w *gpu.Tensor) *gpu.Tensor {
			x.MatMul(w).LayerNorm(1e-6)
			return x.SiLU()
		}, []string{"elementwise"}},
		{"separate branches meet in one kernel", func(x, w *gpu.Tensor) *gpu.Tensor {
			return x.Sin().Mul(w.Cos())
		}, []string{"elementwise"}},
		{"a sum reads its product's factors", func(x, w *gpu.Tensor) *gpu.Tensor {
			return x.Mul(w).Mean(1)
		}, []string{"sum_rows"}},
		{"a norm's tangent shares its kernel", func(x, w *gpu.Tensor) *gpu.Tensor {
			return x.WithTangent(w).LayerNorm(1e-6).Tangent().MatMul(w)
		}, []string{"norm", product}},
		{"the product rule joins the tangent's product", func(x, w *gpu.Tensor) *gpu.Tensor {
			x = x.WithTangent(w.Slice(0, 0, 2))
			return x.MatMul(w).SiLU().Mul(x).Tangent()
		}, []string{product, product}},
		{"an unused tangent costs nothing", func(x, w *gpu.Tensor) *gpu.Tensor {
			return x.WithTangent(w.MatMul(w)).LayerNorm(1e-6).MatMul(w)
		}, []string{"norm", product}},
		{"a weight's gradient needs no transposing", func(x, w *gpu.Tensor) *gpu.Tensor {
			return x.Graph().Gradients(x.MatMul(w.T()), w)[0]
		}, []string{product}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			a, g := gputest.Arena(t), gpu.NewGraph(gpu.Tiled)
			y := tc.build(g.Read(a.Floats(8, 8)), g.Read(a.Floats(8, 8)))
			g.Write(a.Floats(y.Shape()...), y)
			assert.Equal(t, tc.want, kernelNames(compile(t, a, g)))
		})
	}
}

func TestConstantWorkIsFolded(t *testing.T) {
	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	x := a.Floats(2, 1)
	g.Accumulate(x, g.Table([]float32{1, 2, 3, 4}).Reshape(2, 2).Scale(10).Sum(1))
	plan := compile(t, a, g)
	assert.Equal(t, []string{"elementwise"}, kernelNames(plan))

	require.NoError(t, plan.Run(t.Context()))
	require.NoError(t, plan.Run(t.Context()))
	assert.Equal(t, []float32{60, 140}, download(t, x))
}

func TestConstantsAreFoldedAFewAtATime(t *testing.T) {
	const n, count = 1 << 22, 12 // 16 MiB each
	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	d := a.Engine().Device()
	before, peak := d.Allocated(), 0
	total := g.Read(a.Floats(1))
	for i := range count {
		total = total.Add(g.Constant(gpu.Shape{n}, func() ([]float32, error) {
			peak = max(peak, d.Allocated()-before)
			return slices.Repeat([]float32{float32(i)}, n), nil
		}).Mean(0))
	}
	got, err := check.Evaluate(t.Context(), a, total)
	require.NoError(t, err)
	assert.Equal(t, []float32{count * (count - 1) / 2}, got[0])
	assert.Less(t, peak, 4*n*count/2)
	assert.Less(t, d.Allocated()-before, 1<<20)
}

func TestWritesSeeTheOldContents(t *testing.T) {
	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	set, err := a.NewSet([]gpu.Spec{{Name: "p", Shape: gpu.Shape{2, 2}}, {Name: "q", Shape: gpu.Shape{2, 2}}})
	require.NoError(t, err)
	p, q, late := set.Array("p"), set.Array("q"), a.Floats(1, 2)
	require.NoError(t, p.Upload([]float32{1, 2, 3, 4}))
	require.NoError(t, q.Upload([]float32{5, 6, 7, 8}))

	g.Write(p, g.Read(q))
	g.Write(q, g.Read(p).Add(g.Read(q).T()))
	g.Write(late, g.Read(p).Sum(0))
	require.NoError(t, compile(t, a, g).Run(t.Context()))
	assert.Equal(t, []float32{5, 6, 7, 8}, download(t, p))
	assert.Equal(t, []float32{6, 9, 9, 12}, download(t, q))
	assert.Equal(t, []float32{4, 6}, download(t, late))
}

func TestMemoryIsReusedAndFreed(t *testing.T) {
	e := gputest.Engine(t)
	before := e.Device().Allocated()
	a := e.NewArena()
	x := a.Floats(64, 64)
	chain := func(depth int) *gpu.Plan {
		g := e.NewGraph()
		y := g.Read(x)
		for range depth {
			y = y.LayerNorm(1e-6)
		}
		g.Write(x, y)
		return compile(t, a, g)
	}
	assert.Equal(t, 2*64*64*4, chain(30).ScratchBytes(), "two buffers take turns")
	one := e.Device().Allocated()
	chain(20)
	assert.Equal(t, one, e.Device().Allocated(), "plans share their scratch")
	a.Release()
	assert.Equal(t, before, e.Device().Allocated())
}

func TestFusionKeepsToTheBindingLimit(t *testing.T) {
	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	sum := g.Scalar(0)
	for i := range 60 {
		sum = sum.Add(check.Given(a, g, []float32{float32(i)}, 1))
	}
	got, err := check.Evaluate(t.Context(), a, sum)
	require.NoError(t, err)
	assert.Equal(t, []float32{59 * 60 / 2}, got[0])
}

func TestLaunchesPastTheGridLimit(t *testing.T) {
	const rows = 65535*128 + 77
	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	x := noise(1, rows)
	got, err := check.Evaluate(t.Context(), a, check.Given(a, g, x, rows, 1).Scale(-1))
	require.NoError(t, err)
	assert.True(t, slices.EqualFunc(x, got[0], func(x, y float32) bool { return y == -x }))
}

func TestRowsDoNotDependOnTheBatch(t *testing.T) {
	const k, n = 72, 136
	for _, schedule := range []gpu.Schedule{gpu.Tiled, gpu.Direct} {
		first := func(rows int) []float32 {
			a, g := gputest.Arena(t), gpu.NewGraph(schedule)
			y := check.Given(a, g, noise(1, rows*k), rows, k).MatMul(check.Given(a, g, noise(2, k*n), k, n))
			got, err := check.Evaluate(t.Context(), a, y.LayerNorm(1e-6).Mul(y.Sum(1)))
			require.NoError(t, err)
			return got[0][:3*n]
		}
		assert.Equal(t, first(3), first(2500), schedule)
	}
}

func TestTooLargeIsRecognisable(t *testing.T) {
	e, a := gputest.Engine(t), gputest.Arena(t)
	cols := e.Device().Limits().BindingBytes / 4 / 100
	var tried []int
	_, err := a.Fit(t.Context(), 400, func(batch int) error {
		tried = append(tried, batch)
		if batch < 200 {
			return nil
		}
		g := e.NewGraph()
		g.Write(a.Floats(batch, 1), g.Read(a.Floats(batch, 1)).Broadcast(batch, cols).Sin().Sum(1))
		_, err := a.Compile(t.Context(), g)
		return err
	})
	require.NoError(t, err)
	assert.Equal(t, []int{400, 200, 100}, tried)
}

func TestBuildingErrors(t *testing.T) {
	for want, build := range map[string]func(x *gpu.Tensor) *gpu.Tensor{
		"matmul x[4,6]·x[4,6]: inner sizes 6 and 4 differ": func(x *gpu.Tensor) *gpu.Tensor { return x.MatMul(x) },
		"do not broadcast":      func(x *gpu.Tensor) *gpu.Tensor { return x.Add(x.T()) },
		"sizes do not match":    func(x *gpu.Tensor) *gpu.Tensor { return x.Reshape(5, -1) },
		"has no axis 2":         func(x *gpu.Tensor) *gpu.Tensor { return x.Sum(2) },
		"has no entries":        func(x *gpu.Tensor) *gpu.Tensor { return x.Slice(1, 4, 3) },
		"not an order":          func(x *gpu.Tensor) *gpu.Tensor { return x.Permute(1, 1) },
		"mixes rows":            func(x *gpu.Tensor) *gpu.Tensor { return x.WithTangent(x).Sum(0) },
		"carries no tangent":    func(x *gpu.Tensor) *gpu.Tensor { return x.Tangent() },
		"tangents of 4 and 2":   func(x *gpu.Tensor) *gpu.Tensor { return x.WithTangent(x).Add(x.WithTangent(x.Slice(0, 0, 2))) },
		"not a finite float32":  func(x *gpu.Tensor) *gpu.Tensor { return x.Scale(1e39) },
		"the other axes":        func(x *gpu.Tensor) *gpu.Tensor { return x.Concat(0, x.Sum(1)) },
		"want u32 [B,4]":        func(x *gpu.Tensor) *gpu.Tensor { return gpu.Normal(x, 0, 3) },
		"belongs to another gr": func(x *gpu.Tensor) *gpu.Tensor { return x.Add(gpu.NewGraph(gpu.Tiled).Scalar(1)) },
	} {
		a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
		set, err := a.NewSet([]gpu.Spec{{Name: "x", Shape: gpu.Shape{4, 6}}})
		require.NoError(t, err)
		x := g.Read(set.Array("x"))

		// Later operations must carry on without a panic, and keep the first error.
		y := build(x).LayerNorm(1e-6).MatMul(x).Mean(0).Lookup(x).Concat(1, x)
		g.Gradients(y, x)
		_, err = a.Compile(t.Context(), g)
		assert.ErrorContains(t, err, want)
	}
}

func attentionStep(a *gpu.Arena, tokens int) *gpu.Graph {
	g := a.Engine().NewGraph()
	qkv, out := a.Floats(1, tokens, 3, 2, 8), a.Floats(1, tokens, 2, 8)
	x := g.Read(qkv).WithTangent(g.Read(qkv))
	y := x.Attention()
	g.Write(out, y.Tangent())
	g.Write(a.Floats(qkv.Shape()...), g.Gradients(y.Mul(y), x)[0])
	return g
}

func TestAttentionMemoryIsLinear(t *testing.T) {
	a := gputest.Arena(t)
	short, long := compile(t, a, attentionStep(a, 256)), compile(t, a, attentionStep(a, 4096))
	assert.Equal(t, 16*short.ScratchBytes(), long.ScratchBytes())
	t.Logf("%d bytes at 256 tokens, and %d at 4,096", short.ScratchBytes(), long.ScratchBytes())
}

func TestLoopsPastTheBudgetAreRefused(t *testing.T) {
	a := gputest.Arena(t)
	_, err := a.Compile(t.Context(), attentionStep(a, 70_000))
	if a.Engine().Device().Info().Kind == device.Software {
		assert.ErrorContains(t, err, "attention would loop 70001 times")
	} else {
		assert.NoError(t, err)
	}
}

func TestClampKeepsNaN(t *testing.T) {
	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	got, err := check.Evaluate(t.Context(), a, check.Given(a, g, []float32{float32(math.NaN()), float32(math.Inf(1))}, 2).Clamp(0, 1))
	require.NoError(t, err)
	assert.True(t, math.IsNaN(float64(got[0][0])))
	assert.Equal(t, float32(1), got[0][1])
}
