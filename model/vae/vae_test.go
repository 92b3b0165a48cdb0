package vae_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/model/vae"
)

func open(t *testing.T) (*vae.VAE, fixture.File) {
	t.Helper()
	v, err := load.VAE(fixture.Path("vae-tiny"))
	require.NoError(t, err)
	t.Cleanup(v.Close)
	return v, fixture.Open(t, "vae-tiny/expected.safetensors")
}

func TestNetwork(t *testing.T) {
	v, f := open(t)
	c := f.NewTrial()
	w, x := v.Frozen(c.Graph), c.In("encode.x")
	moments := v.Encode(w, x.Slice(0, 0, 1)).Concat(0, v.Encode(w, x.Slice(0, 1, 1)))
	c.ExpectImages("encode.moments", moments)
	c.ExpectImages("encode.std", moments.Slice(3, 4, 4).Scale(0.5).Exp())
	c.ExpectImages("decode.out", v.Decode(w, c.In("decode.z")))
	c.Run()
}

func TestEachFamilysLatentsDecode(t *testing.T) {
	v, f := open(t)
	for family, file := range map[string]string{"sit": "sit-tiny.pt", "edm2": "edm2-tiny-latent.pkl"} {
		decoder, err := v.NewDecoder(t.Context(), gputest.Engine(t), fixture.Model(t, file).Description)
		require.NoError(t, err)
		t.Cleanup(decoder.Close)
		pixels, err := decoder.Decode(t.Context(), f.Images(family+".latent"))
		require.NoError(t, err)
		f.NearPixels(family+".image", pixels)
	}
}

func TestEncodesAsAnEDM2DataSet(t *testing.T) {
	v, f := open(t)
	d := fixture.Model(t, "edm2-tiny-latent.pkl").Description
	d.Geometry.Height, d.Geometry.Width = 4, 6
	encoder, err := v.NewEncoder(t.Context(), gputest.Engine(t), d)
	require.NoError(t, err)
	defer encoder.Close()

	var pixels []float32
	for _, p := range f.Images("encode.image") {
		pixels = append(pixels, model.FromPixel(byte(p)))
	}
	first, err := encoder.Encode(t.Context(), pixels[:len(pixels)/2])
	require.NoError(t, err)
	second, err := encoder.Encode(t.Context(), pixels[len(pixels)/2:])
	require.NoError(t, err)
	fixture.Near(t, "edm2.mean_std", f.Images("edm2.mean_std"), append(first, second...), fixture.Outputs)
}
