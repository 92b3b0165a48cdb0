//go:build wgpunext

package train

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/sample"
)

func inHalf(s Settings) Settings {
	s.Precision = gpu.Half
	return s
}

func TestHalfMatchesTheAuthorsStep(t *testing.T) {
	gputest.InEachHalf(t, func(t *testing.T, e *gpu.Engine) {
		f := fixture.Open(t, "meanflow-step.safetensors")
		f.Engine = e
		m := authorsStudent(t, f)
		for _, run := range []string{"plain.", "guided."} {
			s := Defaults(MeanFlow)
			s.Batch, s.IntervalEvery, s.Arithmetic = 4, 1, e.Arithmetic()
			authorsStep(t, f.NewTrial(), trainFor(t, m, sized{m.Geometry}, s, 0), run, 0)
		}
	})
}

func TestHalfSkipsAnOverflowAndRecovers(t *testing.T) {
	gputest.InEachHalf(t, skipsAnOverflowAndRecovers)
}

func skipsAnOverflowAndRecovers(t *testing.T, e *gpu.Engine) {
	const steps = 400
	settings := quick(steps)
	settings.Arithmetic = e.Arithmetic()
	trainer := trainFor(t, newStudent(t), new(twoTones), settings, 10)
	metrics := func() Metrics {
		m, err := trainer.Metrics(t.Context())
		require.NoError(t, err)
		return m
	}
	before, state := metrics(), []*gpu.Set{trainer.adam.Weights, trainer.adam.First, trainer.adam.Second, trainer.adam.Average}
	want := contents(t, trainer, state...)
	require.NoError(t, trainer.setLossScale(before.LossScale*(1<<14)))
	require.NoError(t, trainer.Step(t.Context()))
	assert.Equal(t, want, contents(t, trainer, state...))
	assert.Equal(t, before.Skipped+1, metrics().Skipped)
	assert.Equal(t, before.LossScale*(1<<13), metrics().LossScale)

	for trainer.step < steps {
		require.NoError(t, trainer.Step(t.Context()))
	}
	assert.Less(t, metrics().Skipped, before.Skipped+maxStreak)
	s, err := sample.New(t.Context(), gputest.Engine(t), trainer.Model(t.Context()), sample.Options{Batch: 8, Arithmetic: e.Arithmetic()})
	require.NoError(t, err)
	defer s.Close()
	x, err := s.Generate(t.Context(), sample.Noise{}, []int{0, 1})
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float32{-0.5, -0.5, -0.5, -0.5, 0.5, 0.5, 0.5, 0.5}, x, 0.1)
}

func TestHalfDoublesItsLossScaleInTime(t *testing.T) {
	trainer := trainFor(t, newStudent(t), new(twoTones), inHalf(quick(2000)), 0)
	require.NoError(t, trainer.setLossScale(4))
	require.NoError(t, trainer.adam.Counts.UploadWords([]uint32{998, 0, 0, 0}))
	for _, want := range []float32{4, 8, 8} {
		require.NoError(t, trainer.Step(t.Context()))
		got, err := trainer.lossScale(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestHalfNeedsAtMostThreeFifthsOfTheActivations(t *testing.T) {
	for _, name := range []string{"sit-tiny.pt", "edm2-tiny.pkl"} {
		m, err := fixture.Model(t, name).NewStudent(0)
		require.NoError(t, err)
		bytes := func(s Settings) float64 {
			s.Batch = 16
			return float64(trainFor(t, m, sized{m.Geometry}, s, 0).Plans()[0].ScratchBytes())
		}
		assert.LessOrEqual(t, bytes(inHalf(quick(1)))/bytes(quick(1)), 0.6, name)
	}
}
