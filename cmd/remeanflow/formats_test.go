package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/model/fixture"
)

// The files in testdata/format1 stand for those that users have. Never write them again.
func TestFormat1StillOpens(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.CopyFS(".", os.DirFS(fixture.Path("format1"))))

	for _, model := range []string{"run", "edm2.safetensors", "sit.safetensors"} {
		succeed(t, "sample --count 2 --guidance 1.5 --out now.npy --model "+model)
		_, want := array(t, read(t, strings.TrimSuffix(model, ".safetensors")+".npy"))
		_, got := array(t, read(t, "now.npy"))
		fixture.Near(t, model, want, got, fixture.Outputs)
	}
	assert.Contains(t, succeed(t, "info run"), "complete, and every checksum is right")

	// The recipe, the data's digest, the pairs and the checkpoint must all be accepted.
	status, _, stderr := call(t, "run --recipe run/recipe.toml --out run --set guided.steps=12")
	require.Zero(t, status, stderr)
	assert.Equal(t, 3, strings.Count(stderr, "already done"), stderr)
	assert.Contains(t, stderr, "guided   10/12")
	assert.Contains(t, succeed(t, "info run/student.safetensors"), "12 steps on data")
}
