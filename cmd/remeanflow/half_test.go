//go:build wgpunext && unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func notes(t *testing.T, line string) string {
	t.Helper()
	status, _, stderr := call(t, line)
	require.Zero(t, status, stderr)
	return stderr
}

func TestHalfIsRecordedKeptAndLeft(t *testing.T) {
	t.Chdir(t.TempDir())
	const pretrain = "pretrain --recipe demo --set eval.times=0 --set pretrain.decay=0" + tiny
	assert.Contains(t, notes(t, pretrain+" --out auto"), "on a probe batch, f16")

	succeed(t, pretrain+" --out whole --precision f16 --set pretrain.steps=40")
	succeed(t, pretrain+" --out parts --precision f16")
	assert.NotContains(t, notes(t, pretrain+" --out parts --set pretrain.steps=40"), "probe")
	assert.Equal(t, read(t, "whole/teacher.checkpoint.safetensors"), read(t, "parts/teacher.checkpoint.safetensors"))
	assert.Contains(t, succeed(t, "info parts"), "in f16")
	assert.Contains(t, notes(t, pretrain+" --out parts --precision f32 --set pretrain.steps=50"), "was in f16, and goes on in f32")
	assert.Contains(t, notes(t, pretrain+" --out parts --precision f16 --set pretrain.steps=60"), "was in f32, and goes on in f16")

	const couple = "couple --teacher whole --out pairs --steps 2 --batch 8 "
	succeed(t, couple+"--count 8 --precision f16")
	succeed(t, couple+"--count 16")
	assert.Contains(t, succeed(t, "info pairs"), "guidance 1; f16")
	assert.Contains(t, notes(t, couple+"--count 24 --precision f32"), "was in f16, and goes on in f32")
	succeed(t, "distill --recipe demo --teacher whole --couplings pairs --out whole --precision f16 --set eval.times=0"+tiny)

	for _, p := range []string{"f16", "f32"} {
		succeed(t, "sample --model whole --count 4 --precision "+p+" --out "+p+".npy")
	}
	_, half := array(t, read(t, "f16.npy"))
	_, single := array(t, read(t, "f32.npy"))
	assert.NotEqual(t, single, half)
	assert.InDeltaSlice(t, single, half, 0.01)
}

// wide is a network whose products are large enough for tensor cores.
const wide = " --set network.width=16"

func TestTensorCoresAreRecordedKeptAndLeft(t *testing.T) {
	t.Chdir(t.TempDir())
	const pretrain = "pretrain --recipe demo --set eval.times=0 --set pretrain.decay=0" + tiny + wide
	succeed(t, pretrain+" --out whole --tensor-cores on --set pretrain.steps=40")
	succeed(t, pretrain+" --out parts --set tensor_cores=on")
	assert.NotContains(t, notes(t, pretrain+" --out parts --set pretrain.steps=40"), "goes on")
	assert.Equal(t, read(t, "whole/teacher.checkpoint.safetensors"), read(t, "parts/teacher.checkpoint.safetensors"))
	assert.Contains(t, succeed(t, "info parts"), "in f16 on tensor cores")
	assert.Contains(t, notes(t, pretrain+" --out parts --precision f32 --set pretrain.steps=50"), "was in f16 on tensor cores, and goes on in f32")

	const couple = "couple --teacher whole --out pairs --steps 2 --batch 4 "
	succeed(t, couple+"--count 8 --tensor-cores on")
	assert.NotContains(t, notes(t, couple+"--count 16"), "goes on")
	assert.Contains(t, succeed(t, "info pairs"), "guidance 1; f16 on tensor cores")

	images := map[string][]float32{}
	for _, cores := range []string{"on", "off"} {
		succeed(t, "sample --model whole --count 4 --steps 2 --precision f16 --out x.npy --tensor-cores "+cores)
		_, images[cores] = array(t, read(t, "x.npy"))
	}
	assert.NotEqual(t, images["off"], images["on"])
	assert.InDeltaSlice(t, images["off"], images["on"], 0.01)
}

func TestKillsChangeNothingOnTensorCores(t *testing.T) {
	killRepeatedly(t, 2, "--tensor-cores on"+wide)
}
