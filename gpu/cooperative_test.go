//go:build wgpunext

package gpu_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	compiler "github.com/remeanflow/remeanflow/gpu/internal/compile"
)

// A source draws a tensor's contents.
type source func(shape ...int) *gpu.Tensor

// An experiment is a graph that can be run in several ways.
type experiment struct {
	build func(draw source) []*gpu.Tensor
	// whole draws small whole numbers, with which every arithmetic gives the same results.
	whole bool
	// variant picks among those of each cooperative GEMM, and rewrite changes its WGSL.
	variant int
	rewrite func(string) string
}

// run returns the results, the details of the cooperative GEMMs, and whether one of those strayed
// outside an array.
func (x experiment) run(t *testing.T, e *gpu.Engine) (results [][]float32, details []string, strayed bool) {
	t.Helper()
	a, g, rng := gputest.Arena(t), e.NewGraph(), rand.New(rand.NewPCG(1, 5))
	var outputs []*gpu.Array
	for _, y := range x.build(func(shape ...int) *gpu.Tensor {
		data := make([]float32, gpu.Shape(shape).Len())
		for i := range data {
			if data[i] = float32(rng.IntN(3) - 1); !x.whole {
				data[i] = float32(rng.NormFloat64())
			}
		}
		return check.Given(a, g, data, shape...)
	}) {
		outputs = append(outputs, a.Floats(y.Shape()...))
		g.Write(outputs[len(outputs)-1], y)
	}
	program, err := g.Compile()
	require.NoError(t, err)

	bindingOf := func(array *gpu.Array) compiler.Binding {
		writer := e.NewGraph()
		writer.Write(array, writer.Scalar(0).Broadcast(array.Shape()...))
		program, err := writer.Compile()
		require.NoError(t, err)
		return program.Dispatches[0].Bindings[0]
	}
	flag := a.Floats(1)
	for i := range program.Dispatches {
		if d := &program.Dispatches[i]; d.TensorCores {
			require.True(t, d.Unchecked)
			v := d.Variants[min(x.variant, len(d.Variants)-1)]
			if x.rewrite != nil {
				v.Source = x.rewrite(v.Source)
			}
			v.Source, d.Bindings = audited(v.Source, len(d.Bindings)), append(d.Bindings, bindingOf(flag))
			if bytes := e.Target().WorkgroupBytes; bytes > e.Device().Limits().WorkgroupBytes {
				v.Source, d.Bindings = inStorage(v.Source, len(d.Bindings)), append(d.Bindings, bindingOf(a.Floats(v.GridX, bytes/4)))
			}
			d.Variants, details = []compiler.Variant{v}, append(details, v.Detail)
		}
	}
	plan, err := a.Load(t.Context(), program)
	require.NoError(t, err)
	require.NoError(t, plan.Run(t.Context()))
	for _, output := range outputs {
		results = append(results, download(t, output))
	}
	return results, details, download(t, flag)[0] != 0
}

// exact holds an experiment in whole numbers to the scalar kernels in f32, and returns its GEMMs.
func (x experiment) exact(t *testing.T, e *gpu.Engine) []string {
	t.Helper()
	x.whole = true
	want, _, _ := x.run(t, gputest.Engine(t).Plain())
	got, details, strayed := x.run(t, e)
	require.NotEmpty(t, details)
	assert.False(t, strayed, "an index was out of bounds in %v", details)
	assert.True(t, slices.EqualFunc(want, got, slices.Equal), "the results differ in %v", details)
	return details
}

// retargeted is the test engine with GPUs' layouts, and with a change to its target.
func retargeted(t *testing.T, change func(*gpu.Target)) *gpu.Engine {
	t.Helper()
	target := gputest.TensorCores(t).Target()
	target.Schedule = gpu.Tiled
	change(&target)
	return gputest.TensorCores(t).For(target)
}

// withGradients lists y and its gradients.
func withGradients(draw source, y *gpu.Tensor, wrt ...*gpu.Tensor) []*gpu.Tensor {
	return append(y.Graph().Gradients(y.Mul(draw(y.Shape()...)), wrt...), y)
}

// gemm is a product in a layout of BLAS, such as NT.
func gemm(layout string, m, k, n int) func(source) []*gpu.Tensor {
	return func(draw source) []*gpu.Tensor {
		a, b := draw(m, k), draw(k, n)
		if layout[0] == 'T' {
			a = draw(k, m).T()
		}
		if layout[1] == 'T' {
			b = draw(n, k).T()
		}
		return []*gpu.Tensor{a.MatMul(b)}
	}
}

func convolution(draw source) []*gpu.Tensor {
	x, w := draw(2, 5, 7, 19), draw(21, 3, 3, 19)
	return withGradients(draw, x.Conv(w, gpu.Same(3)), x, w)
}

func TestTensorCoresGuardTheirOwnEdges(t *testing.T) {
	for name, build := range map[string]func(source) []*gpu.Tensor{
		"a convolution": convolution,
		"a strided one": func(draw source) []*gpu.Tensor {
			x, w := draw(1, 7, 6, 16), draw(16, 2, 3, 16)
			return withGradients(draw, x.Conv(w, gpu.Window{Stride: 2}), x, w)
		},
		"an epilogue that loads ragged, padded and transposed operands": func(draw source) []*gpu.Tensor {
			y := draw(5, 17).MatMul(draw(17, 19))
			return []*gpu.Tensor{y.Add(draw(19)).Add(draw(2, 19).Pad(0, 1, 5)).Add(draw(5, 4).Pad(1, 9, 19)).Add(draw(19, 5).T())}
		},
		"operands that are slices and broadcasts, one of them also in the epilogue": func(draw source) []*gpu.Tensor {
			x := draw(24, 24).MatMul(draw(24, 24))
			return []*gpu.Tensor{x.Slice(1, 3, 16).MatMul(draw(1, 24).Broadcast(16, 24)).Add(x), x.Slice(1, 8, 16).MatMul(draw(16, 24)).Add(x)}
		},
	} {
		t.Run(name, func(t *testing.T) { experiment{build: build}.exact(t, gputest.TensorCores(t)) })
	}

	t.Run("the audit can fail", func(t *testing.T) {
		unguarded := func(source string) string { return strings.ReplaceAll(source, "let outer = min(", "let outer = max(") }
		_, _, strayed := experiment{build: gemm("NT", 3, 16, 16), rewrite: unguarded}.run(t, gputest.TensorCores(t))
		assert.True(t, strayed)
	})
}

// likeAnA100 gets the very sources that one does, for withoutMatrices.
func likeAnA100(t *testing.T, multiprocessors int) *gpu.Engine {
	t.Helper()
	return retargeted(t, func(t *gpu.Target) {
		t.MatrixSide, t.MaxSubgroup, t.WorkgroupBytes, t.Multiprocessors, t.Variants = 16, 32, 48<<10, multiprocessors, true
	})
}

func TestEveryLayoutForFragmentsOf16(t *testing.T) {
	e := likeAnA100(t, 1)
	seen := map[string]bool{}
	try := func(variant int, build func(source) []*gpu.Tensor) {
		for _, detail := range (experiment{build: build, variant: variant, rewrite: withoutMatrices}).exact(t, e) {
			_, layout, _ := strings.Cut(detail, "tile ")
			seen[layout] = true
		}
	}
	try(0, gemm("NT", 250, 75, 127))
	try(1, gemm("TN", 510, 490, 500))
	try(2, gemm("NN", 510, 490, 500))
	try(0, gemm("NN", 121, 41, 90))
	try(0, gemm("TN", 190, 93, 125))
	try(0, gemm("TT", 125, 32, 59))
	try(0, gemm("NT", 33, 90, 250))
	try(0, gemm("TN", 57, 125, 17))
	try(0, convolution)
	assert.ElementsMatch(t, []string{
		"128×128 on 4 subgroups", "128×128 on 8 subgroups", "128×256 on 8 subgroups", "128×96 on 4 subgroups",
		"96×128 on 4 subgroups", "128×64 on 4 subgroups", "64×128 on 4 subgroups", "64×64 on 4 subgroups",
	}, slices.Collect(maps.Keys(seen)))
}

func TestLayoutsAndTargetsChangeNoBits(t *testing.T) {
	x := experiment{build: gemm("NN", 125, 75, 61)}
	want, _, _ := x.run(t, gputest.TensorCores(t))
	for name, change := range map[string]func(*gpu.Target){
		"large tiles":                          func(t *gpu.Target) { t.Multiprocessors = 1 },
		"subgroups narrower than they may be":  func(t *gpu.Target) { t.MaxSubgroup *= 2 },
		"scalar loads, as on Metal":            func(t *gpu.Target) { t.ScalarMatrixLoads = true },
		"workgroup memory for one stage alone": func(t *gpu.Target) { t.WorkgroupBytes = t.MatrixSide * t.MatrixSide * 100 },
	} {
		got, details, strayed := x.run(t, retargeted(t, change))
		assert.False(t, strayed, name)
		assert.True(t, slices.Equal(want[0], got[0]), "%s: %v", name, details)
	}
}

// A part that ended inside a slab would count terms twice.
func TestSplitSumsOnTensorCores(t *testing.T) {
	rng := rand.New(rand.NewPCG(15, 1))
	for range 4 {
		rows, multiprocessors := 600+rng.IntN(3000), 1+rng.IntN(3)
		t.Run(fmt.Sprint(rows, " rows on ", multiprocessors), func(t *testing.T) {
			weightGradient := func(draw source) []*gpu.Tensor {
				w := draw(17, 23)
				return withGradients(draw, draw(rows, 23).MatMul(w.T()), w)[:1]
			}
			experiment{build: weightGradient, rewrite: withoutMatrices}.exact(t, likeAnA100(t, multiprocessors))
		})
	}
}

func TestRowsOnTensorCoresDoNotDependOnTheBatch(t *testing.T) {
	first := func(rows int) []float32 {
		a, g := gputest.Arena(t), gputest.TensorCores(t).NewGraph()
		got, err := check.Evaluate(t.Context(), a, check.Given(a, g, noise(1, rows*72), rows, 72).MatMul(check.Given(a, g, noise(2, 72*40), 72, 40)))
		require.NoError(t, err)
		return got[0][:40]
	}
	assert.Equal(t, first(1), first(300))
}

// A driver whose subgroups are wider than it says leaves half of each tile undone.
func TestTheSelfTestCatchesAFaultyDevice(t *testing.T) {
	e, err := gpu.Open(gputest.Selector()) // of its own, since it remembers the verdict
	require.NoError(t, err)
	defer e.Close()
	target := e.Target()
	target.MaxSubgroup = e.Device().Limits().MinSubgroup / 2

	_, _, err = e.For(target).Choose(t.Context(), tensorCores, nil)
	assert.ErrorContains(t, err, "failed their self-test: an element")
	got, why, err := e.With(gpu.Tiled).Choose(t.Context(), gpu.Arithmetic{Precision: gpu.Half}, nil)
	require.NoError(t, err)
	assert.Equal(t, half, got)
	assert.Regexp(t, "^tensor cores are off: .* failed their self-test", why)
}
