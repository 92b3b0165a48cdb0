//go:build full

package edm2_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/pickle"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/model/fixture"
)

func TestFullSize(t *testing.T) {
	_, weights := fixture.FullSize(t, "edm2-img64-s")
	m, err := edm2.Import(weights, pickle.Value{})
	require.NoError(t, err)
	assert.Equal(t, edm2.Sizes()["s"].For(m.Geometry), m.Network)

	fixture.InEachPrecision(t, "full/edm2-img64-s.safetensors", func(_ *testing.T, f fixture.File) {
		c := f.NewTrial()
		w := m.Frozen(c.Graph)
		c.ExpectImages("D", denoise(m, w, c.In("x"), c.In("sigma"), c.In("labels")))
		v := m.Velocity(w, model.Input{
			Z: c.In("flow.z").WithTangent(c.In("flow.dz")), Labels: c.In("flow.labels"),
			T: c.In("flow.t").Reshape(1, 1).WithTangent(c.Graph.Scalar(1).Broadcast(1, 1)),
		})
		c.ExpectImages("flow.v", v)
		c.ExpectImages("flow.jvp", v.Tangent())
		c.Run()
	})
}
