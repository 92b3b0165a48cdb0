package score_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample/score"
	"github.com/remeanflow/remeanflow/train/data"
	"github.com/remeanflow/remeanflow/train/data/fashion"
)

// In two dimensions, Σ√λ = √(tr P + 2·√det P) for P = Σ₁Σ₂.
func TestFrechetAgainstTheClosedForm(t *testing.T) {
	b := score.Gaussian{Mean: []float64{1, 2}, Covariance: mat.NewSymDense(2, []float64{3, -1, -1, 2})}
	for name, covariance := range map[string][]float64{"full rank": {2, 0.5, 0.5, 1}, "singular": {1, 2, 2, 4}} {
		a := score.Gaussian{Mean: []float64{4, 6}, Covariance: mat.NewSymDense(2, covariance)}
		var p mat.Dense
		p.Mul(a.Covariance, b.Covariance)
		want := 25 + a.Covariance.Trace() + 5 - 2*math.Sqrt(p.Trace()+2*math.Sqrt(max(mat.Det(&p), 0)))
		got, err := score.Frechet(a, b)
		require.NoError(t, err)
		assert.InDelta(t, want, got, 1e-6, name)
	}
}

func TestRealImagesAreNearTheTestSet(t *testing.T) {
	images, err := data.Open(t.Context(), data.Builtin)
	require.NoError(t, err)
	components, err := fashion.Components()
	require.NoError(t, err)
	x := make([]float32, images.Len()*784)
	for i := range images.Len() {
		_, err := images.Example(i, 0, x[i*784:][:784])
		require.NoError(t, err)
	}
	distance, err := components.Distance(x)
	require.NoError(t, err)
	assert.InDelta(t, 0.5, distance, 0.05)
}

func TestImagesAreAtZeroFromTheirOwnComponents(t *testing.T) {
	pixels := model.Values([]byte{0, 9, 200, 31, 80, 7, 255, 3, 90, 14, 15, 92, 65, 35, 89})
	var moments score.Moments
	moments.Add(pixels, 3)
	g, err := moments.Gaussian()
	require.NoError(t, err)
	components, err := g.Components(2)
	require.NoError(t, err)
	assert.Greater(t, components.Variances[0], components.Variances[1])
	distance, err := components.Distance(pixels)
	require.NoError(t, err)
	assert.InDelta(t, 0, distance, 1e-12)
}
