package bench

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
)

func TestTheFullSizePlansAreOnTensorCores(t *testing.T) {
	b := New(gpu.Offline(gputest.A100()), Options{Full: true, TensorCores: gpu.TensorCoresOn})
	compiled := 0
	for _, c := range b.Cases() {
		if c.Name == evaluation || c.Name == meanFlowStep {
			s, err := b.Compile(t.Context(), c)
			require.NoError(t, err)
			assert.GreaterOrEqual(t, s.TensorCoreShare, 0.95, c)
			assert.Equal(t, 16, s.Batch, c)
			compiled++
		}
	}
	assert.Equal(t, 4, compiled)
}
