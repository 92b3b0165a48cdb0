package sample_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
)

// linear is the flow dz/dt = 2t·z + label, which can be solved by hand. As a
// student it gives the exact average velocity for the label 0.
type linear struct{}

func (linear) Family() string    { return "linear" }
func (linear) Rate(bool) float64 { return 0.01 }
func (linear) Check() error      { return nil }

func (linear) Velocity(_ model.Weights, in model.Input) *gpu.Tensor {
	t := in.T.Reshape(-1, 1, 1, 1)
	if in.R == nil {
		return in.Z.Mul(t.Scale(2)).Add(in.Labels.Reshape(-1, 1, 1, 1))
	}
	r := in.R.Reshape(-1, 1, 1, 1)
	return in.Z.Sub(in.Z.Mul(r.Mul(r).Sub(t.Mul(t)).Exp())).Div(t.Sub(r))
}

func newSampler(t *testing.T, student bool, o sample.Options) *sample.Sampler {
	t.Helper()
	m, err := model.New(linear{}, model.Description{
		Geometry: model.Geometry{Height: 1, Width: 1, Channels: 3}, Classes: []string{"a", "b"},
		Encoding: model.Pixels(), Path: model.Path{Start: 1}, Student: student, NullClass: true,
	}, 0)
	require.NoError(t, err)
	s, err := sample.New(t.Context(), gputest.Engine(t), m, o)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// solve takes z = 1 to t = 0.
func solve(t *testing.T, student bool, method sample.Method, label int) (x float64, evaluations int) {
	t.Helper()
	s := newSampler(t, student, sample.Options{Method: method, Batch: 1})
	out, err := s.Transform(t.Context(), []float32{1, 1, 1}, []int{label})
	require.NoError(t, err)
	return float64(out[0]), s.Evaluations()
}

func TestSolversHaveTheirOrder(t *testing.T) {
	for solver, order := range map[sample.Solver]int{sample.Euler: 1, sample.Heun: 2} {
		coarse, evaluations := solve(t, false, sample.Method{Solver: solver, Steps: 16}, 0)
		fine, _ := solve(t, false, sample.Method{Solver: solver, Steps: 32}, 0)
		assert.InDelta(t, order, math.Log2((coarse-1/math.E)/(fine-1/math.E)), 0.1, solver)
		assert.Equal(t, 16*order, evaluations)
	}
}

func TestAPerfectStudentIsExactInAnyNumberOfSteps(t *testing.T) {
	for _, steps := range []int{0, 3} {
		x, evaluations := solve(t, true, sample.Method{Steps: steps}, 0)
		assert.InDelta(t, 1/math.E, x, 1e-6)
		assert.Equal(t, max(steps, 1), evaluations)
	}
}

func TestGuidanceExtrapolatesFromTheNullClass(t *testing.T) {
	// The null class is 2, so label 1 at strength 2 acts as 2 + 2·(1 − 2) = 0.
	guided, evaluations := solve(t, false, sample.Method{Steps: 4, Guidance: 2}, 1)
	plain, _ := solve(t, false, sample.Method{Steps: 4}, 0)
	assert.InDelta(t, plain, guided, 1e-6)
	assert.Equal(t, 16, evaluations)
}

func TestImagesDependOnlyOnSeedAndIndex(t *testing.T) {
	labels := []int{0, 1, 2, 1, 0, 0, 1}
	generate := func(batch int, noise sample.Noise) []float32 {
		x, err := newSampler(t, false, sample.Options{Batch: batch}).Generate(t.Context(), noise, labels[noise.First:])
		require.NoError(t, err)
		return x
	}
	whole := generate(7, sample.Noise{Seed: 5})
	assert.Equal(t, whole, generate(3, sample.Noise{Seed: 5}))
	assert.Equal(t, whole[4*3:], generate(3, sample.Noise{Seed: 5, First: 4}))
	assert.NotEqual(t, whole, generate(7, sample.Noise{Seed: 6}))
	assert.NotEqual(t, whole, generate(7, sample.Noise{Seed: 5, Pairs: true}))
}

func TestBadRequests(t *testing.T) {
	s := newSampler(t, false, sample.Options{Batch: 1})
	_, err := s.Generate(t.Context(), sample.Noise{}, []int{3})
	assert.ErrorContains(t, err, "a label is 3")
	_, err = s.Transform(t.Context(), []float32{1}, []int{0})
	assert.ErrorContains(t, err, "need 3 values")
	_, err = s.Transform(t.Context(), slices.Repeat([]float32{float32(math.NaN())}, 3), []int{0})
	assert.ErrorContains(t, err, "not finite")
}

func TestAPathInSigmaFollowsTheSameFlowBothWays(t *testing.T) {
	const start = 0.9
	m, err := model.New(linear{}, model.Description{
		Geometry: model.Geometry{Height: 1, Width: 1, Channels: 1}, Encoding: model.Pixels(),
		Path: model.Path{Start: start, EulerLast: true, MinSigma: 0.002},
	}, 0)
	require.NoError(t, err)
	s, err := sample.New(t.Context(), gputest.Engine(t), m, sample.Options{Steps: 200, Batch: 1})
	require.NoError(t, err)
	defer s.Close()

	x, err := s.Transform(t.Context(), []float32{1}, []int{0})
	require.NoError(t, err)
	assert.InEpsilon(t, start*math.Exp(-start*start), x[0], 1e-3)
	z, err := s.Invert(t.Context(), x, []int{0})
	require.NoError(t, err)
	assert.InEpsilon(t, 1, z[0], 0.003, "it starts from σ = 0.002")
}
