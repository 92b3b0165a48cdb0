//go:build !wgpunext

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/remeanflow/remeanflow/model/fixture"
)

func TestAskingForHalfNamesTheBuildThatHasIt(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, line := range []string{"demo --out o", "sample --heads 2 --out o.npy --model " + fixture.Path("sit-tiny.pt")} {
		status, _, stderr := call(t, line+" --precision f16")
		assert.Equal(t, 1, status)
		assert.Contains(t, stderr, "make server-f16")
	}
	assert.NoDirExists(t, "o")
}
