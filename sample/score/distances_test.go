package score

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu/gputest"
)

func TestDistancesAcrossTiles(t *testing.T) {
	line := func(n int) (points []float32) {
		for i := range n {
			points = append(points, float32(i%50), float32(i%7))
		}
		return points
	}
	a, b, rows := line(300), line(tileValues/256+5), 0
	require.NoError(t, Distances(t.Context(), gputest.Engine(t), a, b, 2, func(i int, squared []float32) {
		rows++
		for _, j := range []int{0, 77, len(squared) - 1} {
			dx, dy := a[2*i]-b[2*j], a[2*i+1]-b[2*j+1]
			require.Equal(t, dx*dx+dy*dy, squared[j])
		}
	}))
	assert.Equal(t, 300, rows)
}

func TestKIDByHand(t *testing.T) {
	// Within a: (1·2 + 1)³. Within b: 1. Across: 1, 1, 4³ and 7³.
	kid, err := KID(t.Context(), gputest.Engine(t), []float32{1, 2}, []float32{0, 3}, 1)
	require.NoError(t, err)
	assert.InDelta(t, 27+1-2*(1+1+64+343)/4.0, kid, 1e-9)
}

func TestPrecisionAndRecallByHand(t *testing.T) {
	// The real balls cover −3 to 6 and 97 to 106. The samples' cover −4 to 11, and 3 to 97.
	reference, samples := []float32{0, 1, 2, 3, 100, 101, 102, 103}, []float32{1, 3, 5, 6, 50}
	precision, recall, err := PrecisionRecall(t.Context(), gputest.Engine(t), samples, reference, 1)
	require.NoError(t, err)
	assert.Equal(t, []float64{0.8, 0.5}, []float64{precision, recall})
}
