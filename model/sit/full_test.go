//go:build full

package sit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/sit"
)

func TestFullSize(t *testing.T) {
	_, weights := fixture.FullSize(t, "sit-xl-2-256")
	m, guessed, err := sit.Import(weights, 0)
	require.NoError(t, err)
	require.False(t, guessed)

	fixture.InEachPrecision(t, "full/sit-xl-2-256.safetensors", func(_ *testing.T, f fixture.File) {
		c := f.NewTrial()
		out := native(m, m.Frozen(c.Graph),
			c.In("x").WithTangent(c.In("dx")), c.In("tau").WithTangent(c.Graph.Table([]float32{1})), c.In("labels"))
		c.ExpectImages("out", out)
		c.ExpectImages("jvp", out.Tangent())
		c.Run()
	})
}
