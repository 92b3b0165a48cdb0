//go:build !mpi

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestThePlainBuildRefusesToBeOneOfSeveral(t *testing.T) {
	t.Setenv("SLURM_STEP_NUM_TASKS", "8")
	status, _, stderr := call(t, "demo --out "+t.TempDir())
	assert.Equal(t, 1, status)
	assert.Regexp(t, "one of 8 ranks.*make server", stderr)
}
