package main

import (
	"encoding/json"
	"image"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/train/toy"
)

func TestARunChecksItsFilesFirst(t *testing.T) {
	inTestdata(t)
	const edm2 = "--recipe imagenet64 --teacher edm2-tiny.pkl --guide edm2-tiny-guide.pkl"
	for flags, want := range map[string]string{
		"--recipe imagenet64":                         "edm2-img64-s-1073741-0.045.pkl: the server answers 404",
		"--recipe imagenet64 --teacher edm2-tiny.pkl": "edm2-img64-xs-0134217-0.110.pkl: the server answers 404",
		edm2:                     "need --data",
		edm2 + " --data latents": "the data is latents",
		edm2 + " --data formats/edm2-dataset.zip":                                                             "real pairs, not 2400000",
		"--recipe imagenet256 --teacher sit-tiny.pt --heads 2 --data formats/edm2-dataset.zip --set vae=":     "give its VAE with --vae",
		"--recipe imagenet256 --teacher sit-tiny.pt --heads 2 --data formats/edm2-dataset.zip --vae vae-tiny": "6 images and their mirrors",
		"--recipe demo --set couple.guidance=2 --guide absent.pkl":                                            "absent.pkl: no such file",
		"--recipe demo --set couple.import.images=absent.npz":                                                 "absent.npz: no such file",
		"--recipe demo --set couple.guidance=2 --set pretrain.label_drop=0":                                   "has not learned a null class",
	} {
		status, _, stderr := call(t, "run --out o "+flags)
		assert.NotZero(t, status, flags)
		assert.Contains(t, stderr, want, flags)
		assert.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
		assert.NoDirExists(t, "o")
	}
}

func TestDryRun(t *testing.T) {
	t.Chdir(t.TempDir())
	const line = "run --recipe demo --dry-run --out o" + tiny + " --set guided.max_guidance=2"
	assert.Regexp(t, `(?s)pretrain +20 steps of 4 .*couple +32 synthetic pairs .* 49 KiB\ndistill .*guided +5 steps .*total .*pairs 819.2 kFLOPs`, succeed(t, line))

	status, stdout, stderr := call(t, line+" --set couple.real=20000")
	assert.Equal(t, 1, status)
	assert.Contains(t, stdout, "20000 real pairs")
	assert.Contains(t, stderr, "the run would not start: 5000 images")

	writePictures(t, "pics", 1)
	status, _, stderr = call(t, "run --recipe imagenet64 --dry-run --out o --data pics --set couple.guidance=1 --set couple.steps=2 --set distill.batch=1"+
		" --set guided.max_guidance=0 --teacher "+fixture.Path("edm2-tiny-guide.pkl"))
	assert.Zero(t, status, stderr)
	assert.Contains(t, stderr, "has not been decoded yet")
	assert.NoDirExists(t, "o")
}

func TestStudents(t *testing.T) {
	t.Chdir(t.TempDir())
	const tiny = tiny + " --set eval.times=0"
	const run = "run --recipe demo" + tiny
	succeed(t, run+" --out plain")

	t.Run("guided stages branch from one first stage", func(t *testing.T) {
		const guided = " --set guided.max_guidance=3 --set branches.mild.max_guidance=2 --set branches.mild.steps=3"
		succeed(t, run+" --out later")
		for _, dir := range []string{"later", "later", "at-once"} {
			assert.Equal(t, dir+"/student.safetensors\n"+dir+"/student-mild.safetensors\n", succeed(t, run+guided+" --out "+dir))
			assert.Equal(t, read(t, "plain/student.safetensors"), read(t, dir+"/unguided.safetensors"))
		}
		succeed(t, "distill --recipe demo"+tiny+" --teacher plain --couplings plain --from later --guidance 3 --out apart")
		for _, dir := range []string{"at-once", "apart"} {
			assert.Equal(t, read(t, "later/student.safetensors"), read(t, dir+"/student.safetensors"), dir)
		}
		assert.Regexp(t, `(?s)from 1 to 2\ntrained +3 steps`, succeed(t, "info later/student-mild.safetensors"))

		assert.Contains(t, succeed(t, "sample --model later --count 2 --guidance 3 --out strong.npy"), "evaluations per sample: 1\n")
		succeed(t, "sample --model later --count 2 --out weak.npy")
		assert.NotEqual(t, read(t, "weak.npy"), read(t, "strong.npy"))

		_, _, stderr := call(t, run+guided+" --out later --set distill.steps=30")
		assert.Contains(t, stderr, "holds guided stages built on those")
	})

	t.Run("each baseline gives another one-step model", func(t *testing.T) {
		seen := map[string]bool{}
		for _, method := range []string{"remeanflow", "rectified", "meanflow", "distilled"} {
			succeed(t, "distill --recipe demo"+tiny+" --teacher plain --couplings plain --method "+method+" --out "+method)
			assert.Contains(t, succeed(t, "sample --count 2 --out x.npy --model "+method), "evaluations per sample: 1\n")
			seen[string(read(t, "x.npy"))] = true
		}
		assert.Len(t, seen, 4)
	})

	t.Run("sample chooses a solver", func(t *testing.T) {
		assert.Regexp(t, `solver: \d+ adams steps, with an error of .*\nevaluations per sample: \d+\n$`,
			succeed(t, "sample --model plain/teacher.safetensors --solver auto --count 2 --out x.npy"))
	})

	t.Run("jobs share a folder", func(t *testing.T) {
		const couple = "couple --teacher plain --count 4000 --steps 2 --out "
		var jobs errgroup.Group
		for range 2 {
			jobs.Go(process(t, nil, couple+"shared").Run)
		}
		require.NoError(t, jobs.Wait())
		succeed(t, couple+"split --shard 1/2")
		succeed(t, couple+"split --shard 0/2")
		for _, file := range []string{"manifest.json", "synthetic-000000.safetensors", "synthetic-000003.safetensors"} {
			assert.Equal(t, read(t, "split/"+file), read(t, "shared/"+file), file)
		}
		assert.Contains(t, succeed(t, "info shared"), "every checksum is right")
	})
}

func TestToy(t *testing.T) {
	t.Chdir(t.TempDir())
	assert.Contains(t, succeed(t, "toy --steps 400 --batch 32 --out toy"), "Re-MeanFlow")
	assert.Equal(t, image.Pt(1375, 794), pictureSize(t, "toy/toy.png"))
	var outcome toy.Outcome
	require.NoError(t, json.Unmarshal(read(t, "toy/toy.json"), &outcome))
	require.Len(t, outcome.Results, 6)
	assert.Less(t, outcome.Results[0].Outliers, 0.001, "the target's own")
	for _, r := range outcome.Results {
		assert.Less(t, r.Distance, 1.5, "%s: the source is 3.8 from the target", r.Name)
	}
}
