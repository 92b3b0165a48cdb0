//go:build pytorch

package main

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/model/fixture"
)

const sampleInPyTorch = `
import numpy, torch, remeanflow
model = remeanflow.load("model.safetensors")
noise, labels = torch.from_numpy(numpy.load("noise.npy")), torch.tensor([1, 0])
numpy.save("theirs-1.npy", model.sample(noise, labels).numpy())
numpy.save("theirs-3.npy", model.sample(noise, labels, steps=3, guidance=2).numpy())
`

func TestExportedStudentsSampleAlikeInPyTorch(t *testing.T) {
	inTestdata(t)
	const training = " --set pretrain.steps=20 --set pretrain.batch=2 --set couple.count=4 --set couple.steps=2 --set eval.times=0" +
		" --set distill.steps=8 --set distill.batch=2 --set distill.warmup=0 --set distill.rate=1e-2 --set guided.max_guidance=3"
	require.NoError(t, os.WriteFile("empty.toml", nil, 0o600))
	for family, tc := range map[string]struct {
		flags          string
		channels, side int
	}{
		"mlp":  {"--data formats/edm2-dataset.zip", 3, 16},
		"edm2": {"--teacher edm2-tiny.pkl", 3, 16},
		"sit":  {"--teacher sit-tiny.pt --heads 2", 4, 8},
	} {
		t.Run(family, func(t *testing.T) {
			succeed(t, "run --recipe empty.toml --out "+family+" "+tc.flags+training)
			succeed(t, "export --model "+family+" --out "+family+"/export")
			t.Chdir(family + "/export")
			noise, rng := make([]float32, 2*tc.channels*tc.side*tc.side), rand.New(rand.NewPCG(1, 2))
			for i := range noise {
				noise[i] = float32(rng.NormFloat64())
			}
			writeArray(t, "noise.npy", noise, 2, tc.channels, tc.side, tc.side)
			writeArray(t, "labels.npy", []float32{1, 0}, 2)
			output, err := exec.CommandContext(t.Context(), "python3", "-c", sampleInPyTorch).CombinedOutput()
			require.NoError(t, err, string(output))

			for steps, flags := range map[string]string{"1": "", "3": " --guidance 2"} {
				succeed(t, "sample --model .. --noise noise.npy --labels labels.npy --out ours.npy --steps "+steps+flags)
				_, ours := array(t, read(t, "ours.npy"))
				_, theirs := array(t, read(t, "theirs-"+steps+".npy"))
				fixture.Near(t, steps+" steps", ours, theirs, fixture.Outputs)
			}
		})
	}
}
