package eval

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/inception"
	"github.com/remeanflow/remeanflow/sample/score"
)

func statistics(t *testing.T, name string) *Statistics {
	t.Helper()
	s, err := readStatistics(fixture.Path(name))
	require.NoError(t, err)
	return s
}

func TestFrechetFixtures(t *testing.T) {
	text, err := os.ReadFile(fixture.Path("frechet/expected.json"))
	require.NoError(t, err)
	var cases []struct {
		First, Second string
		Ranks         [2]int
		Exact         float64
	}
	require.NoError(t, json.Unmarshal(text, &cases))
	require.Len(t, cases, 5)
	for _, c := range cases {
		r, _, err := Job{Path: fixture.Path("frechet/" + c.First), Reference: fixture.Path("frechet/" + c.Second)}.Run(t.Context())
		require.NoError(t, err)
		bound := 1e-4
		if c.Ranks == [2]int{64, 64} {
			bound = 1e-9
		}
		assert.InDelta(t, c.Exact, *r.FID, bound, c)
	}
}

func TestEachProgramsStatistics(t *testing.T) {
	want := statistics(t, "frechet/a.npz")
	assert.Equal(t, inception.PyTorch, want.Resize)
	assert.Equal(t, &Statistics{want.Gaussian, inception.TensorFlow, true}, statistics(t, "formats/adm-reference.npz"))
	assert.Equal(t, &Statistics{want.Gaussian, inception.TensorFlow, false}, statistics(t, "formats/edm2-stats.pkl"))
}

func TestMomentsInPieces(t *testing.T) {
	f, err := npy.OpenFile(fixture.Path("frechet/c-features.npy"))
	require.NoError(t, err)
	defer f.Close()
	var moments score.Moments
	for first := 0; first < 20; first += 5 {
		rows, err := f.Rows(first, 5)
		require.NoError(t, err)
		moments.Add(rows, 64)
	}
	got, err := moments.Gaussian()
	require.NoError(t, err)
	want := statistics(t, "frechet/c.npz")
	assert.InDeltaSlice(t, want.Mean, got.Mean, 1e-12)
	for i := range 64 * 64 {
		require.InDelta(t, want.Covariance.At(i/64, i%64), got.Covariance.At(i/64, i%64), 1e-12)
	}
}
