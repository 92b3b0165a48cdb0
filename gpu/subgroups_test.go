//go:build wgpunext

package gpu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/gputest"
)

func TestSubgroupsChangeNoBits(t *testing.T) {
	require.True(t, gputest.Engine(t).Device().Limits().Subgroups)
	rows := func(e *gpu.Engine) [][]float32 {
		a := gputest.Arena(t)
		x := check.Given(a, e.With(gpu.Tiled).NewGraph(), noise(1, 5*1153), 5, 1153)
		got, err := check.Evaluate(t.Context(), a, x.LayerNorm(0), x.Softmax(), x.Sum(1))
		require.NoError(t, err)
		return got
	}
	assert.Equal(t, rows(gputest.Engine(t).Plain()), rows(gputest.Engine(t)))
}
