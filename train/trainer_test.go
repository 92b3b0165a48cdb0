package train

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/mlp"
	"github.com/remeanflow/remeanflow/sample"
)

// twoTones is an all-dark image of class 0 and an all-light one of class 1.
type twoTones struct {
	reads  int
	poison func(read int) bool // makes that read NaN
}

func (*twoTones) Len() int                 { return 2 }
func (*twoTones) Geometry() model.Geometry { return model.Geometry{Height: 2, Width: 2, Channels: 1} }
func (*twoTones) Digest() string           { return "two tones" }

func (s *twoTones) Example(i int, _ uint64, x []float32) (int, error) {
	for j := range x {
		x[j] = float32(i) - 0.5
	}
	if s.reads++; s.poison != nil && s.poison(s.reads) {
		x[0] = float32(math.NaN())
	}
	return i, nil
}

func newStudent(t *testing.T) *model.Model {
	t.Helper()
	m, err := model.New(mlp.Network{Width: 16, Depth: 1}, model.Description{
		Geometry: new(twoTones).Geometry(), Classes: []string{"dark", "light"},
		Encoding: model.Pixels(), Path: mlp.Path(), Student: true,
	}, 0)
	require.NoError(t, err)
	return m
}

func quick(steps int) Settings {
	s := Defaults(MeanFlow)
	s.Steps, s.Batch, s.Warmup, s.Rate = steps, 8, 0, 0.01
	return s
}

func trainFor(t *testing.T, m *model.Model, source Source, s Settings, steps int) *Trainer {
	t.Helper()
	trainer, err := New(t.Context(), gputest.Engine(t), m, source, s)
	require.NoError(t, err)
	t.Cleanup(trainer.Close)
	for range steps {
		require.NoError(t, trainer.Step(t.Context()))
	}
	return trainer
}

func contents(t *testing.T, trainer *Trainer, sets ...*gpu.Set) (all []float32) {
	t.Helper()
	for _, set := range sets {
		for _, spec := range trainer.model.Specs() {
			data, err := set.Array(spec.Name).Download(t.Context())
			require.NoError(t, err)
			all = append(all, data...)
		}
	}
	return all
}

func TestAStudentLearnsToSampleInOneStep(t *testing.T) {
	trainer := trainFor(t, newStudent(t), new(twoTones), quick(400), 400)
	s, err := sample.New(t.Context(), gputest.Engine(t), trainer.Model(t.Context()), sample.Options{Batch: 8})
	require.NoError(t, err)
	defer s.Close()
	x, err := s.Generate(t.Context(), sample.Noise{}, []int{0, 1})
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float32{-0.5, -0.5, -0.5, -0.5, 0.5, 0.5, 0.5, 0.5}, x, 0.1)
}

// cubic is u = a·z·t² + r, whose derivative along the flow is a·(v·t² + 2·z·t).
type cubic struct{}

func (cubic) Family() string    { return "cubic" }
func (cubic) Rate(bool) float64 { return 0.01 }
func (cubic) Check() error      { return nil }

func (cubic) Velocity(w model.Weights, in model.Input) *gpu.Tensor {
	t := in.T.Reshape(-1, 1, 1, 1)
	return in.Z.Mul(t).Mul(t).Mul(w.Param("a", model.Normal(1), 1)).Add(in.R.Reshape(-1, 1, 1, 1))
}

// The whole step, against the paper's equations worked by hand in float64.
func TestStepFollowsTheEquations(t *testing.T) {
	m, err := model.New(cubic{}, newStudent(t).Description, 0)
	require.NoError(t, err)
	s := quick(1)
	s.Batch, s.MicroBatch, s.IntervalEvery = 7, 3, 2
	trainer := trainFor(t, m, new(twoTones), s, 0)
	a := float64(contents(t, trainer, trainer.adam.Weights)[0])

	var loss, gradient float64
	var squares [2]float64
	for row := range s.Batch {
		key := func(p random.Purpose, i int) random.Key { return random.Key{Purpose: p, Index: uint64(i)} }
		x := float64(key(random.Shuffle, row/2).Permute(row%2, 2)) - 0.5
		r, t := s.Times.draw(key(random.Times, row), 1)
		if row%2 == 1 {
			r = t
		}
		var squared, slope float64
		for _, z := range key(random.TrainNoise, row).Normal(0) {
			zt, v := (1-t)*x+t*z, z-x
			miss := a*zt*t*t + r - (v - (t-r)*a*(v*t*t+2*zt*t))
			squared, slope = squared+miss*miss/4, slope+2*miss*zt*t*t/4
		}
		weight := 1 / math.Sqrt(squared+0.01) / 7
		loss, gradient, squares[row%2] = loss+weight*squared, gradient+weight*slope, squares[row%2]+squared
	}

	require.NoError(t, trainer.Step(t.Context()))
	metrics, err := trainer.Metrics(t.Context())
	require.NoError(t, err)
	assert.InEpsilon(t, gradient, contents(t, trainer, trainer.adam.Gradient)[0], 1e-4)
	assert.InEpsilonSlice(t, []float64{loss, squares[0] / 4, squares[1] / 3, math.Abs(gradient)},
		[]float64{metrics.Loss, metrics.IntervalError, metrics.InstantError, metrics.GradientNorm}, 1e-4)
}

func TestANewStudentEqualsItsTeacher(t *testing.T) {
	d := newStudent(t).Description
	d.Student = false
	start, err := model.New(mlp.Network{Width: 16, Depth: 1}, d, 0)
	require.NoError(t, err)
	s := quick(20)
	s.Objective = FlowMatching
	teacher := trainFor(t, start, new(twoTones), s, 20).Model(t.Context())
	student, err := teacher.NewStudent(0)
	require.NoError(t, err)

	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	in := model.Input{
		Z: g.Table([]float32{1, -2, 0.3, 0.7}).Reshape(1, 2, 2, 1), Labels: g.Table([]float32{1}),
		R: g.Table([]float32{0.1}).Reshape(1, 1), T: g.Table([]float32{0.8}).Reshape(1, 1),
	}
	var outputs []*gpu.Tensor
	for _, m := range []*model.Model{teacher, student} {
		outputs = append(outputs, m.Velocity(m.Frozen(g), in))
	}
	got, err := check.Evaluate(t.Context(), a, outputs...)
	require.NoError(t, err)
	assert.InDeltaSlice(t, got[0], got[1], 1e-6)
}

func TestABadStepIsSkippedAndCounted(t *testing.T) {
	source := &twoTones{poison: func(read int) bool { return read == 3*8+5 }}
	trainer := trainFor(t, newStudent(t), source, quick(10), 3)
	state := func() []float32 {
		a := trainer.adam
		return contents(t, trainer, a.Weights, a.First, a.Second, a.Average)
	}
	before := state()
	require.NoError(t, trainer.Step(t.Context()))
	assert.Equal(t, before, state())

	require.NoError(t, trainer.Step(t.Context()))
	assert.NotEqual(t, before, state())
	metrics, err := trainer.Metrics(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, metrics.Skipped)
	assert.False(t, math.IsNaN(metrics.Loss))
}

func TestTimes(t *testing.T) {
	const n, start = 20_000, 80.0 / 81
	// The share of t below 0.25, from each distribution's formula.
	low := 0.5 * math.Erfc(-(math.Log(1.0/3)+0.4)/math.Sqrt2)
	for times, want := range map[Times]float64{
		Uniform: 0.25 / start, UShaped: (math.Sinh(2) - math.Sinh(1)) / (2 * math.Sinh(2)), LogitNormal: low * low,
	} {
		var ts []float64
		for i := range uint64(n) {
			from, to := times.draw(random.Key{Index: i}, start)
			require.True(t, 0 <= from && from <= to && to <= start)
			require.False(t, times == UShaped && to > 0.8 && from > 0 && from < 0.4)
			ts = append(ts, to)
		}
		below := slices.DeleteFunc(ts, func(t float64) bool { return t >= 0.25 })
		assert.InDelta(t, want, float64(len(below))/n, 0.013, times) // four standard errors
	}
}
