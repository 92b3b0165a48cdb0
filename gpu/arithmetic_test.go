package gpu_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
)

var (
	single      = gpu.Arithmetic{Precision: gpu.Single, TensorCores: gpu.TensorCoresOff}
	half        = gpu.Arithmetic{Precision: gpu.Half, TensorCores: gpu.TensorCoresOff}
	tensorCores = gpu.Arithmetic{Precision: gpu.Half, TensorCores: gpu.TensorCoresOn}
	automatic   = gpu.Arithmetic{Precision: gpu.Auto, TensorCores: gpu.TensorCoresAuto}
)

// onlyTensorCoresAreFaster is a trial.
func onlyTensorCoresAreFaster(_ context.Context, e *gpu.Engine) ([]float32, time.Duration, error) {
	if e.Arithmetic() == tensorCores {
		return []float32{1}, 20, nil
	}
	return []float32{1}, 100, nil
}

func engines() (a100, software, without *gpu.Engine) {
	a100, target := gpu.Offline(gputest.A100()), gputest.A100()
	target.MatrixSide = 0
	return a100, a100.With(gpu.Direct), gpu.Offline(target)
}

func TestChoosingAnArithmetic(t *testing.T) {
	a100, software, without := engines()
	for name, tc := range map[string]struct {
		engine      *gpu.Engine
		asked, want gpu.Arithmetic
		why         string
	}{
		"the library's default": {a100, gpu.Arithmetic{}, single, `^$`},
		"auto on a GPU":         {a100, automatic, tensorCores, `f16 on tensor cores ran at 5\.00 times`},
		"f16 on a GPU":          {a100, gpu.Arithmetic{Precision: gpu.Half}, tensorCores, `^$`},
		"off":                   {a100, gpu.Arithmetic{Precision: gpu.Auto, TensorCores: gpu.TensorCoresOff}, single, `^precision f32`},
		"on implies f16":        {software, gpu.Arithmetic{Precision: gpu.Auto, TensorCores: gpu.TensorCoresOn}, tensorCores, `^$`},
		"a software driver":     {software, automatic, single, `^tensor cores are off: a software driver .*; precision f32`},
		"no matrices":           {without, gpu.Arithmetic{Precision: gpu.Half}, half, `^tensor cores are off: .* no cooperative matrices$`},
	} {
		got, why, err := tc.engine.Choose(t.Context(), tc.asked, onlyTensorCoresAreFaster)
		require.NoError(t, err, name)
		assert.Equal(t, tc.want, got, name)
		assert.Regexp(t, tc.why, why, name)
	}
	_, _, err := without.Choose(t.Context(), tensorCores, nil)
	assert.ErrorContains(t, err, "no cooperative matrices")
	_, _, err = a100.Choose(t.Context(), gpu.Arithmetic{Precision: gpu.Single, TensorCores: gpu.TensorCoresOn}, nil)
	assert.ErrorContains(t, err, "needs the precision f16")
}

func TestContinuingKeepsTheArithmeticWhereItCan(t *testing.T) {
	a100, software, without := engines()
	for name, tc := range map[string]struct {
		engine             *gpu.Engine
		asked, begun, want gpu.Arithmetic
		note               string
	}{
		"new work":               {a100, automatic, gpu.Arithmetic{}, automatic, `^$`},
		"on stays on":            {software, automatic, tensorCores, tensorCores, `^$`},
		"off stays off":          {a100, automatic, half, half, `^tensor cores are off, as when the work was begun`},
		"format 1 had none":      {a100, automatic, gpu.Arithmetic{Precision: gpu.Half}, half, `^tensor cores are off`},
		"a device without them":  {without, automatic, tensorCores, half, `was in f16 on tensor cores, and goes on in f16$`},
		"turned on":              {a100, gpu.Arithmetic{Precision: gpu.Auto, TensorCores: gpu.TensorCoresOn}, single, tensorCores, `goes on in f16 on tensor cores`},
		"turned off":             {a100, gpu.Arithmetic{Precision: gpu.Auto, TensorCores: gpu.TensorCoresOff}, tensorCores, half, `goes on in f16$`},
		"f32 turns them off too": {a100, gpu.Arithmetic{Precision: gpu.Single}, tensorCores, single, `goes on in f32`},
		"f16 may take them":      {a100, gpu.Arithmetic{Precision: gpu.Half}, single, gpu.Arithmetic{Precision: gpu.Half}, `was in f32`},
	} {
		got, note := tc.engine.Continue(tc.asked, tc.begun)
		assert.Equal(t, tc.want, got, name)
		assert.Regexp(t, tc.note, note, name)
	}
}

func TestAnOfflineEngineCompilesAndCannotRun(t *testing.T) {
	e := gpu.Offline(gputest.A100()).Using(tensorCores)
	a, g := e.NewArena(), e.NewGraph()
	const m, k, n = 1 << 18, 1024, 1536 // the result alone takes 1.5 GiB
	out := a.Floats(m, n)
	weight := g.Constant(gpu.Shape{n, k}, func() ([]float32, error) { return nil, assert.AnError })
	g.Write(out, g.Read(a.Floats(m, k)).MatMul(weight.T()).SiLU())
	plan := compile(t, a, g)

	program := plan.Program()
	require.Equal(t, []string{"elementwise", "matmul_cooperative"}, kernelNames(plan))
	assert.Equal(t, 2*m*k+2*n*k+4*m*n, program.Dispatches[1].Bytes)
	assert.Equal(t, (4+2)*m*k+2*n*k+4*m*n, gpu.PeakBytes(program))
	assert.ErrorContains(t, plan.Run(t.Context()), "offline")
	_, err := out.Download(t.Context())
	assert.ErrorContains(t, err, "offline")
}
