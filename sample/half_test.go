//go:build wgpunext

package sample

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model/fixture"
)

func TestHalfMakesAnOverflowedImageAgainInSingle(t *testing.T) {
	m := fixture.Model(t, "sit-tiny.pt")
	size := m.Geometry.Len()
	noise := make([]float32, 3*size)
	for i := range noise {
		noise[i] = float32(i%7) - 3
	}
	noise[size] = 1e6
	images := func(p gpu.Precision) []float32 {
		s, err := New(t.Context(), gputest.Engine(t), m, Options{Method: Method{Solver: Adams, Steps: 2}, Batch: 2, Precision: p})
		require.NoError(t, err)
		defer s.Close()
		x, err := s.Transform(t.Context(), noise, []int{1, 2, 3})
		require.NoError(t, err)
		return x
	}
	want, got := images(gpu.Single), images(gpu.Half)
	assert.Equal(t, want[size:2*size], got[size:2*size])
	assert.NotEqual(t, want[:size], got[:size])
	fixture.Near(t, "its neighbour", want[:size], got[:size], fixture.Half)
	fixture.Near(t, "the next batch", want[2*size:], got[2*size:], fixture.Half)
}
