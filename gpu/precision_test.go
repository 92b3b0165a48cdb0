package gpu_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/gpu/gputest"
)

// best is the lowest precision of this build.
func best() gpu.Precision {
	if device.BuiltWithHalf {
		return gpu.Half
	}
	return gpu.Single
}

func TestAutoTakesHalfOnlyIfItIsFasterAndAgrees(t *testing.T) {
	for name, tc := range map[string]struct {
		result  float32
		elapsed time.Duration
		want    gpu.Precision
	}{
		"faster and close": {1.005, 50, best()},
		"hardly faster":    {1, 95, gpu.Single},
		"off":              {1.02, 50, gpu.Single},
		"overflowed":       {float32(math.NaN()), 50, gpu.Single},
	} {
		got, _, err := gputest.Engine(t).Settle(t.Context(), gpu.Auto, func(_ context.Context, e *gpu.Engine) ([]float32, time.Duration, error) {
			if e.Precision() == gpu.Half {
				return []float32{tc.result}, tc.elapsed, nil
			}
			return []float32{1}, 100, nil
		})
		require.NoError(t, err)
		assert.Equal(t, tc.want, got, name)
	}
}

func TestResumingKeepsThePrecisionWhereItCan(t *testing.T) {
	for _, tc := range []struct{ asked, begun, want gpu.Precision }{
		{gpu.Auto, "", gpu.Auto}, {gpu.Auto, gpu.Single, gpu.Single}, {gpu.Auto, gpu.Half, best()}, {gpu.Single, gpu.Half, gpu.Single},
	} {
		got, note := gputest.Engine(t).Resume(tc.asked, tc.begun)
		assert.Equal(t, tc.want, got, tc)
		assert.Equal(t, tc.begun != "" && got != tc.begun, note != "", tc)
	}
}
