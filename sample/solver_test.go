package sample_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
)

// gaussian is the exact flow from unit noise to data of deviation ½. It keeps
// z_t/√((1 − t)²/4 + t²) constant.
type gaussian struct{ linear }

func spread(t float64) float64 { return math.Hypot((1-t)/2, t) }

func (gaussian) Velocity(_ model.Weights, in model.Input) *gpu.Tensor {
	t := in.T.Reshape(-1, 1, 1, 1)
	data := t.Scale(-1).Shift(1)
	return in.Z.Mul(t.Sub(data.Scale(0.25))).Div(data.Mul(data).Scale(0.25).Add(t.Mul(t)))
}

func paths() map[string]model.Path {
	return map[string]model.Path{"in t": {Start: 1}, "in σ": {Start: 80.0 / 81, EulerLast: true, MinSigma: 0.002}}
}

func gaussianSampler(t *testing.T, path model.Path, method sample.Method) *sample.Sampler {
	t.Helper()
	m, err := model.New(gaussian{}, model.Description{Geometry: model.Geometry{Height: 1, Width: 1, Channels: 1}, Encoding: model.Pixels(), Path: path}, 0)
	require.NoError(t, err)
	s, err := sample.New(t.Context(), gputest.Engine(t), m, sample.Options{Method: method, Batch: 32})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// misses are a sampler's relative errors against the exact solution, there and back.
func misses(t *testing.T, s *sample.Sampler, path model.Path) (forward, inverse float64) {
	t.Helper()
	exact := path.Start * spread(0) / spread(path.Start)
	x, err := s.Transform(t.Context(), []float32{1}, []int{0})
	require.NoError(t, err)
	z, err := s.Invert(t.Context(), []float32{float32(exact)}, []int{0})
	require.NoError(t, err)
	return math.Abs(float64(x[0])/exact - 1), math.Abs(float64(z[0]) - 1)
}

func TestMultistepSolversBeatHeunInBothDirections(t *testing.T) {
	for name, path := range paths() {
		heunForward, heunInverse := misses(t, gaussianSampler(t, path, sample.Method{Solver: sample.Heun, Steps: 16}), path)
		for _, solver := range []sample.Solver{sample.Adams, sample.Exponential} {
			if solver == sample.Exponential && !path.InSigma() {
				continue
			}
			s := gaussianSampler(t, path, sample.Method{Solver: solver, Steps: 30})
			forward, inverse := misses(t, s, path)
			assert.Equal(t, 30, s.Evaluations())
			assert.Less(t, forward, heunForward/4, "%s %s", solver, name)
			assert.Less(t, inverse, heunInverse/4, "%s %s", solver, name)
		}
	}
}

func TestAutoMeetsItsTargetCheaply(t *testing.T) {
	for name, path := range paths() {
		heun, _ := misses(t, gaussianSampler(t, path, sample.Method{Solver: sample.Heun}), path)
		auto := gaussianSampler(t, path, sample.Method{Solver: sample.Auto})
		got, _ := misses(t, auto, path)
		assert.LessOrEqual(t, got, heun, name)
		assert.LessOrEqual(t, auto.Evaluations(), 32, name)
		assert.LessOrEqual(t, auto.Choice().Error, auto.Choice().Target, name)

		loose := gaussianSampler(t, path, sample.Method{Tolerance: 2})
		got, _ = misses(t, loose, path)
		assert.Less(t, loose.Evaluations(), auto.Evaluations(), name)
		assert.LessOrEqual(t, 127.5*spread(0)*got, 2.0, name)
	}
}

func TestGuidanceActsOnlyInItsInterval(t *testing.T) {
	// Label 1 acts as 0 where it is guided, and z(0) = (z(1) − ∫ label·exp(1 − t²) dt)/e.
	integral := func(from, to float64) float64 { return math.SqrtPi / 2 * (math.Erf(to) - math.Erf(from)) }
	want := 1/math.E - integral(0, 0.3) - integral(0.7, 1)
	for _, solver := range []sample.Solver{sample.Heun, sample.Adams} {
		method := sample.Method{Solver: solver, Steps: 40, Guidance: 2, GuidanceInterval: sample.Interval{Low: 0.3, High: 0.7}}
		x, some := solve(t, false, method, 1)
		assert.InDelta(t, want, x, 1e-3, solver)
		method.GuidanceInterval = sample.Interval{}
		_, all := solve(t, false, method, 1)
		assert.Less(t, some, all*3/4, solver)
	}
}

func TestATraceEndsWhereTheSolveDoes(t *testing.T) {
	s := gaussianSampler(t, model.Path{Start: 1}, sample.Method{Solver: sample.Euler, Steps: 4})
	states, err := s.Trace(t.Context(), []float32{1, -2}, []int{0, 0})
	require.NoError(t, err)
	x, err := s.Transform(t.Context(), []float32{1, -2}, []int{0, 0})
	require.NoError(t, err)
	require.Len(t, states, 4)
	assert.InDeltaSlice(t, []float32{0.75, -1.5}, states[0], 1e-6)
	assert.Equal(t, x, states[3])
}
