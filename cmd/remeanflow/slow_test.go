//go:build slow

package main

// These take whole networks through every stage. A software driver spends minutes compiling their kernels.

import (
	"image"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model/fixture"
)

func TestSlowEachFamilyGoesThroughEveryStage(t *testing.T) {
	inTestdata(t)
	for name, tc := range map[string]struct {
		flags, vae string
		side       int
	}{
		"edm2-from-scratch": {"--set network.arch=edm2-tiny --set network.width=4 --data latents", " --vae vae-tiny", 64},
		"sit-from-scratch":  {"--set network.arch=sit-tiny/4 --set network.width=16 --set network.depth=1 --data formats/edm2-dataset.zip", "", 16},
		"sit-new-classes":   {"--set network.from=sit-tiny.pt --heads 2 --data latents --set couple.guidance=1.5", " --vae vae-tiny", 64},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, os.WriteFile("empty.toml", nil, 0o600))
			succeed(t, "run --recipe empty.toml --out "+name+" "+tc.flags+brief)
			assert.Contains(t, succeed(t, "sample --model "+name+" --class 1 --count 1 --out "+name+"/one"+tc.vae), "evaluations per sample: 1\n")
			assert.Equal(t, image.Pt(tc.side, tc.side), pictureSize(t, name+"/one/000000.png"))
		})
	}
}

func TestSlowImageNetRecipes(t *testing.T) {
	inTestdata(t)
	const (
		small     = " --set couple.count=4 --set distill.steps=2 --set distill.batch=1 --set guided.steps=2 --set eval.times=0"
		pixels    = " --teacher edm2-tiny.pkl --guide edm2-tiny-guide.pkl"
		noClasses = " --set guided.max_guidance=1"
		// The choice of a solver is left in for one recipe; it takes most of the time.
		quick = " --set couple.solver=adams --set couple.steps=3"
	)
	for name, flags := range map[string]string{
		"imagenet64":           pixels + quick + " --data formats/edm2-dataset.zip --set couple.real=3",
		"imagenet64-datafree":  pixels + quick + " --set couple.count=10",
		"imagenet256":          " --teacher sit-tiny.pt --heads 2 --data latents --vae vae-tiny --set couple.real=2",
		"imagenet512-datafree": " --teacher edm2-tiny-latent.pkl --guide edm2-tiny-latent.pkl" + quick + noClasses,
	} {
		t.Run(name, func(t *testing.T) {
			status, stdout, stderr := call(t, "run --recipe "+name+" --out "+name+small+flags)
			require.Zero(t, status, stderr)
			assert.Equal(t, name+"/student.safetensors\n", stdout)
			assert.Regexp(t, `synthetic pairs: .* which saves \d+% of the (126 for 32|996 for 249) heun steps`, stderr)
			assert.Equal(t, !strings.Contains(flags, noClasses), strings.Contains(succeed(t, "info "+name), "guidance      from 1 to "))
		})
	}
	assert.Contains(t, string(read(t, "imagenet256/pairs/manifest.json")), `"target"`)
}

func TestSlowFID(t *testing.T) {
	inTestdata(t)
	_, weights := fixture.FullSize(t, "inception-fid")
	tensors := map[string]tensorfile.Tensor{}
	for name, shape := range weights.Shapes {
		tensors[name] = tensorfile.Floats(shape, func() ([]float32, error) { return weights.Read(name) })
	}
	require.NoError(t, tensorfile.Write("inception.safetensors", tensors, nil))

	const same = "--samples formats/edm2-dataset.zip --reference formats/edm2-dataset.zip"
	r := scores(t, same+" --inception inception.safetensors --resize tensorflow")
	assert.InDelta(t, 0, *r.FID, 1e-2)
	assert.Equal(t, []float64{1, 1}, []float64{*r.Precision, *r.Recall})
	assert.EqualValues(t, "tensorflow", r.Resize)

	for flags, want := range map[string]string{
		"--samples formats/edm2-dataset.zip --reference frechet/a.npz":                                   "--inception inception",
		"--samples formats/edm2-dataset.zip --reference frechet/a.npz --inception inception.safetensors": "of 64 features",
		same + " --inception sit-tiny.pt":                                                                "as FID's Inception",
	} {
		_, _, stderr := call(t, "eval "+flags)
		assert.Contains(t, stderr, want)
	}
}
