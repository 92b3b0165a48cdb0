package main

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/model/fixture"
)

const brief = " --set pretrain.steps=2 --set pretrain.batch=2 --set distill.steps=2 --set distill.batch=2" +
	" --set couple.count=2 --set couple.steps=2 --set eval.count=2"

// inTestdata moves to a folder with copies of the fixtures, and a data set of
// two latents in two classes.
func inTestdata(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.CopyFS(".", os.DirFS(fixture.Path(""))))
	require.NoError(t, os.MkdirAll("latents/00000", 0o700))
	for _, name := range []string{"a", "b"} {
		writeArray(t, "latents/00000/"+name+".npy", slices.Repeat([]float32{1}, 8*8*8), 8, 8, 8)
	}
	require.NoError(t, os.WriteFile("latents/dataset.json", []byte(`{"labels": [["00000/a.npy", 0], ["00000/b.npy", 1]]}`), 0o600))
}

func pictureSize(t *testing.T, path string) image.Point {
	t.Helper()
	config, err := png.DecodeConfig(bytes.NewReader(read(t, path)))
	require.NoError(t, err)
	return image.Pt(config.Width, config.Height)
}

func TestSampleReproducesTheOriginalSamplers(t *testing.T) {
	inTestdata(t)
	for file, flags := range map[string]string{
		"edm2-tiny.safetensors": "--model edm2-tiny.pkl --guide edm2-tiny-guide.pkl --guidance 1.7",
		"sit-tiny.safetensors":  "--model sit-tiny.pt --heads 2 --guidance 1.5",
	} {
		f := fixture.Open(t, file)
		writeArray(t, "n.npy", f.Floats("sample.noise"), f.Shapes["sample.noise"]...)
		writeArray(t, "l.npy", f.Floats("sample.labels"), 2)
		succeed(t, "sample --solver heun --steps 8 --noise n.npy --labels l.npy --out x.npy "+flags)
		_, got := array(t, read(t, "x.npy"))
		fixture.Near(t, file, f.Floats("sample.guided"), got, fixture.Outputs)
	}
}

func TestMismatchedFilesGetOneLine(t *testing.T) {
	inTestdata(t)
	const sample = "sample --out o.png --model "
	for line, want := range map[string]string{
		sample + "sit-tiny.pt":                                             "give --heads",
		sample + "sit-tiny.pt --heads 2":                                   "--vae sd-vae-ft-mse",
		sample + "sit-tiny.pt --heads 2 --vae formats":                     "no diffusion_pytorch_model.safetensors",
		sample + "edm2-tiny.pkl --vae vae-tiny":                            "takes no VAE",
		sample + "edm2-tiny.pkl --guidance 2":                              "needs a --guide",
		sample + "edm2-tiny.pkl --guidance 2 --guide edm2-tiny-latent.pkl": "the guide is for latents of 4×8×8",
		sample + "formats/edm2-stats.pkl":                                  "not those of a remeanflow, EDM2 or SiT model",
		"pretrain --out o --data latents --from edm2-tiny.pkl":             "is for pixels of 3×16×16",
		"pretrain --out o --data builtin:fashion-mnist --arch sit-tiny/8":  "patches of 8 do not tile",
		"pretrain --out o --data latents --arch edm2-huge":                 `arch is "edm2-huge"`,
	} {
		status, _, stderr := call(t, line)
		assert.NotZero(t, status, line)
		assert.Contains(t, stderr, want, line)
		assert.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
	}
}
