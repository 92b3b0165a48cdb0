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
