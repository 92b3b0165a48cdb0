package data

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/load"
)

func openPictures(t *testing.T) *Set {
	t.Helper()
	s, err := Open(fixture.Path("formats/edm2-dataset.zip"))
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func viewed(t *testing.T, v *View, mirrored bool) []float32 {
	t.Helper()
	x := make([]float32, v.Geometry().Len())
	require.NoError(t, v.Image(1, mirrored, x))
	return x
}

func TestAViewMirrorsAndDropsLabels(t *testing.T) {
	s := openPictures(t)
	v, err := s.For(t.Context(), nil, model.Description{Geometry: s.Geometry(), Encoding: model.Pixels()}, nil)
	require.NoError(t, err)
	plain, mirrored, width := viewed(t, v, false), viewed(t, v, true), s.Geometry().Width
	assert.NotEqual(t, plain, mirrored)
	for i, pixel := range slices.Collect(slices.Chunk(plain, 3)) {
		require.Equal(t, pixel, mirrored[3*(i/width*width+width-1-i%width):][:3])
	}
	for i := range v.Len() {
		assert.Zero(t, v.Label(i))
	}
}

func TestPicturesGoThroughTheVAE(t *testing.T) {
	s := openPictures(t)
	codec, err := load.VAE(fixture.Path("vae-tiny"))
	require.NoError(t, err)
	defer codec.Close()
	latents := func(scale, bias float32) []float32 {
		v, err := s.For(t.Context(), gputest.Engine(t), model.Description{
			Geometry: model.Geometry{Height: 2, Width: 2, Channels: 4},
			Encoding: model.Latents(slices.Repeat([]float32{scale}, 4), slices.Repeat([]float32{bias}, 4), false),
		}, codec)
		require.NoError(t, err)
		defer v.Close()
		assert.NotEqual(t, viewed(t, v, false), viewed(t, v, true))
		return viewed(t, v, false)
	}
	want := latents(1, 0)
	for i := range want {
		want[i] = 2*want[i] + 3
	}
	assert.InDeltaSlice(t, want, latents(2, 3), 1e-5)
}
