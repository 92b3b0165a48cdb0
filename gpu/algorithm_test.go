package gpu_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/gpu/gputest"
)

func TestAFrozenWinogradWeightIsTransformedOnce(t *testing.T) {
	convolve := func(images int) (first []float32, kernels []string) {
		a, g := gputest.Arena(t), gputest.Engine(t).With(gpu.Direct).NewGraph()
		x := check.Given(a, g, noise(1, images*5*5*32), images, 5, 5, 32)
		out := a.Floats(x.Shape()...)
		g.Write(out, x.Conv(g.Table(noise(2, 32*9*32)).Reshape(32, 3, 3, 32), gpu.Same(3)).SiLU())
		plan := compile(t, a, g)
		require.NoError(t, plan.Run(t.Context()))
		return download(t, out)[:5*5*32], kernelNames(plan)
	}
	alone, kernels := convolve(1)
	assert.Equal(t, []string{"winograd", "matmul_direct", "winograd"}, kernels)
	inBatch, _ := convolve(9)
	assert.Equal(t, alone, inBatch, "the batch changes no bits")
}

func TestTuningChangesNoBitsAndIsRemembered(t *testing.T) {
	const m, k, n = 1024, 256, 1024
	accumulate := func(e *gpu.Engine) ([]float32, string) {
		a, g := e.NewArena(), e.NewGraph()
		defer a.Release()
		sum := a.Floats(m, n)
		g.Accumulate(sum, check.Given(a, g, noise(1, m*k), m, k).MatMul(check.Given(a, g, noise(2, k*n), k, n)))
		plan := compile(t, a, g)
		require.NoError(t, plan.Run(t.Context()))
		return download(t, sum), plan.Kernels()[0].Detail
	}
	dir, e := t.TempDir(), gputest.Engine(t).With(gpu.Tiled)
	want, estimated := accumulate(e.Tuned(""))
	got, timed := accumulate(e.Tuned(dir))
	assert.Equal(t, want, got, "the trials added nothing to the sum")

	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	remembered, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Equal(t, timed, string(remembered))

	require.NoError(t, os.WriteFile(files[0], []byte(estimated), 0o600))
	_, recalled := accumulate(e.Tuned(dir))
	assert.Equal(t, estimated, recalled)
}

func TestArraysAreHandedOverWhileThePlanGoesOn(t *testing.T) {
	const n = 1024
	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	x, early, late := check.Given(a, g, noise(1, n*n), n, n), a.Floats(n, n), a.Floats(n, n)
	y := x.MatMul(x)
	g.Write(early, y)
	products := 100 // enough for another submission
	if a.Engine().Device().Info().Kind == device.Software {
		products = 1
	}
	for range products {
		y = y.MatMul(x).Scale(0.05)
	}
	g.Write(late, y)

	var written [][2]bool
	require.NoError(t, compile(t, a, g).RunHanding(t.Context(), []*gpu.Array{early, late}, func(*gpu.Array) error {
		written = append(written, [2]bool{download(t, early)[0] != 0, download(t, late)[0] != 0})
		return nil
	}))
	assert.Equal(t, [][2]bool{{true, false}, {true, true}}, written)
}
