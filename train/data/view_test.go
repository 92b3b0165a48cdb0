package data

import (
	"image"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/load"
)

func open(t *testing.T, o Options, path string) *Set {
	t.Helper()
	s, err := o.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func values(t *testing.T, s *Set, i int, mirrored bool) []float32 {
	t.Helper()
	x := make([]float32, s.Geometry().Len())
	require.NoError(t, s.Image(i, mirrored, x))
	return x
}

func TestMirrorsAndFlips(t *testing.T) {
	s := open(t, Options{Flip: true}, fixture.Path("formats/edm2-dataset.zip"))
	plain, mirrored, width := values(t, s, 1, false), values(t, s, 1, true), s.Geometry().Width
	for i, pixel := range slices.Collect(slices.Chunk(plain, 3)) {
		require.Equal(t, pixel, mirrored[3*(i/width*width+width-1-i%width):][:3])
	}
	flipped, x := 0, make([]float32, len(plain))
	for visit := range uint64(400) {
		_, err := s.Example(1, visit, x)
		require.NoError(t, err)
		if !slices.Equal(x, plain) {
			flipped++
		}
	}
	assert.InDelta(t, 200, flipped, 40)
}

func TestASetTakesAModelsClasses(t *testing.T) {
	s := open(t, Options{}, fixture.Path("formats/edm2-dataset.zip"))
	s.Classes = []string{"cat", "dog", "eel"}
	labels := func(classes ...string) ([]int32, error) {
		v, err := s.For(model.Description{Geometry: s.Geometry(), Encoding: model.Pixels(), Classes: classes})
		if err != nil {
			return nil, err
		}
		return v.labels, nil
	}
	for _, tc := range []struct {
		classes []string
		want    []int32
	}{
		{nil, []int32{0, 0, 0, 0, 0, 0}},
		{model.Numbered(5), []int32{0, 0, 1, 1, 2, 2}},
		{[]string{"ant", "Eel", "dog", "cat"}, []int32{3, 3, 2, 2, 1, 1}},
	} {
		got, err := labels(tc.classes...)
		require.NoError(t, err)
		assert.Equal(t, tc.want, got)
	}
	_, err := labels("cat", "dog", "fox")
	assert.ErrorContains(t, err, `the data has the class "eel"`)
}

func TestPicturesGoThroughTheVAE(t *testing.T) {
	path, e := fixture.Path("formats/edm2-dataset.zip"), gputest.Engine(t)
	v, err := load.VAE(fixture.Path("vae-tiny"))
	require.NoError(t, err)
	defer v.Close()
	encoding := fixture.Model(t, "sit-tiny.pt").Encoding
	latents := open(t, Options{Size: image.Pt(16, 16), Latents: &Latents{Engine: e, VAE: v, Encoding: encoding, Mirrors: true}}, path)

	encoder, err := v.NewEncoder(t.Context(), e, model.Description{Geometry: latents.Geometry(), Encoding: encoding})
	require.NoError(t, err)
	defer encoder.Close()
	for _, mirrored := range []bool{false, true} {
		want, err := encoder.Encode(t.Context(), values(t, open(t, Options{}, path), 4, mirrored))
		require.NoError(t, err)
		got, err := latents.read(4, mirrored)
		require.NoError(t, err)
		assert.InEpsilonSlice(t, want, got, 0x1p-10)
	}
}
