package train

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
)

// threes are two tones whose stored noise is 3 throughout.
type threes struct{ twoTones }

func (*threes) NoiseSeed() uint64 { return 0 }
func (*threes) StoresNoise() bool { return true }

func (*threes) Noise(_ int, z []float32) (int, error) {
	for i := range z {
		z[i] = 3
	}
	return -1, nil
}

// firstRows is what a first step of many rows trains on: each value's z_t, t and v.
func firstRows(t *testing.T, m *model.Model, source Source, s Settings) (zt, times, v []float64) {
	t.Helper()
	s.Batch = 4096
	trainer := trainFor(t, m, source, s, 0)
	require.NoError(t, trainer.load(trainer.parts[0], 0))
	a, g := gputest.Arena(t), gputest.Engine(t).NewGraph()
	b := trainer.rows(g, trainer.parts[0])
	all := b.zt.Concat(0, b.t.Broadcast(b.v.Shape()...)).Concat(0, b.v)
	out := a.Floats(all.Shape()...)
	g.Write(out, all)
	plan, err := a.Compile(t.Context(), g)
	require.NoError(t, err)
	require.NoError(t, plan.Run(t.Context()))
	values, err := out.Download(t.Context())
	require.NoError(t, err)
	for i, n := 0, len(values)/3; i < n; i++ {
		zt, times, v = append(zt, float64(values[i])), append(times, float64(values[n+i])), append(v, float64(values[2*n+i]))
	}
	return zt, times, v
}

func noise(zt, times, v []float64) (z []float64) {
	for i := range zt {
		z = append(z, zt[i]+(1-times[i])*v[i])
	}
	return z
}

func TestInjectionFollowsEquation8(t *testing.T) {
	// For uniform ρ, E√(1 − ρ) = ⅔, and the variance is ½ + 9·(½ − ⁴⁄₉).
	for rho, want := range map[Rho][2]float64{0: {3, 0}, 0.36: {2.4, 0.6}, UniformRho: {2, 1}} {
		s := quick(1)
		s.Rho = rho
		mean, deviation := stat.MeanStdDev(noise(firstRows(t, newStudent(t), new(threes), s)), nil)
		assert.InDelta(t, want[0], mean, 0.04, "ρ %v", rho)
		assert.InDelta(t, want[1], deviation, 0.04, "ρ %v", rho)
	}
}

func TestNoiseComesFromThePrior(t *testing.T) {
	m := newStudent(t)
	m.Prior = model.Prior{Means: [][]float32{{-5, -5, -5, -5}, {5, 5, 5, 5}}, Weights: []float64{1, 3}, Deviation: 0.5}
	var upper []float64
	z := noise(firstRows(t, m, new(twoTones), quick(1)))
	for _, x := range z {
		if x > 0 {
			upper = append(upper, x)
		}
	}
	mean, deviation := stat.MeanStdDev(upper, nil)
	assert.InDeltaSlice(t, []float64{0.75, 5, 0.5}, []float64{float64(len(upper)) / float64(len(z)), mean, deviation}, 0.02)
}

func TestDistilledMeanFlowTakesTheTeachersVelocity(t *testing.T) {
	teacher, err := model.New(cubic{}, newStudent(t).Description, 0)
	require.NoError(t, err)
	a, err := teacher.Weight("a")
	require.NoError(t, err)
	zt, times, v := firstRows(t, newStudent(t), Marginal{new(twoTones), teacher}, quick(1))
	for i := range v {
		require.InDelta(t, float64(a[0])*zt[i]*times[i]*times[i]+times[i], v[i], 1e-5)
	}
}

func TestStrengthsAndTheirWeights(t *testing.T) {
	m, err := newStudent(t).NewGuided(4)
	require.NoError(t, err)
	s := quick(1)
	s.Unguided, s.Omega = 0.25, OmegaRising
	trainer := trainFor(t, m, new(twoTones), s, 0)
	var guided []float64
	const rows = 10_000
	for serial := range rows {
		n := trainer.draw(serial, 0, false)
		strength := n[columnStrength]
		require.InDelta(t, strength, n[columnOmega]/(1-n[columnKappa]), 1e-12)
		require.Equal(t, math.Max(1, strength-1), n[columnOmega])
		if strength != 1 {
			require.Zero(t, n[columnLabel], "rows of the null class are unguided")
			guided = append(guided, strength)
		}
	}
	assert.InDelta(t, 0.9*0.75, float64(len(guided))/rows, 0.02)
	assert.InDelta(t, 2.5, stat.Mean(guided, nil), 0.05)
}
