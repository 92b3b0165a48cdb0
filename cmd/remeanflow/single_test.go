//go:build !wgpunext

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/model/fixture"
)

func TestAskingForHalfNamesTheBuildThatHasIt(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, line := range []string{"demo --out o", "sample --heads 2 --out o.npy --model " + fixture.Path("sit-tiny.pt")} {
		status, _, stderr := call(t, line+" --precision f16")
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, "make server-f16")
		status, _, stderr = call(t, line+" --tensor-cores on")
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, "TAGS=wgpunext")
	}
	assert.NoDirExists(t, "o")
}

func TestOnlyAGPUWithTensorCoresGetsAdvice(t *testing.T) {
	assert.Contains(t, buildAdvice(device.Info{Kind: device.Discrete, TensorCores: true}), "TAGS=wgpunext")
	assert.Empty(t, buildAdvice(device.Info{Kind: device.Discrete}))
	assert.Empty(t, buildAdvice(device.Info{Kind: device.Software, TensorCores: true}))
}
