package inception_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/inception"
)

func TestFeaturesInBothConventions(t *testing.T) {
	_, weights := fixture.FullSize(t, "inception-fid")
	n, err := inception.Import(weights)
	require.NoError(t, err)
	assert.InEpsilon(t, 5.71e9, n.FLOPs()/2, 0.002)

	f := fixture.Open(t, "full/inception-fid.safetensors")
	var pixels []byte
	for _, p := range f.Images("image") {
		pixels = append(pixels, byte(p))
	}
	for resize, name := range map[inception.Resize]string{inception.PyTorch: "pool3", inception.TensorFlow: "tf.pool3"} {
		x, err := n.NewExtractor(t.Context(), gputest.Engine(t), model.Geometry{Height: 64, Width: 64, Channels: 3}, resize)
		require.NoError(t, err)
		got, err := x.Extract(t.Context(), pixels)
		x.Close()
		require.NoError(t, err)
		fixture.Near(t, name, f.Floats(name), got, fixture.Outputs)
	}

	weights.Shapes["fc.bias"] = gpu.Shape{1000}
	_, err = inception.Import(weights)
	assert.ErrorContains(t, err, "torchvision")
}
