package random

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/stat"
)

// The vectors are those published with Random123.
func TestThreefryKnownAnswers(t *testing.T) {
	var zeros [4]uint32
	ones := [4]uint32{^uint32(0), ^uint32(0), ^uint32(0), ^uint32(0)}
	assert.Equal(t, [4]uint32{0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8}, threefry(zeros, zeros))
	assert.Equal(t, [4]uint32{0x2a881696, 0x57012287, 0xf6c7446e, 0xa16a6732}, threefry(ones, ones))
}

func TestNormalMoments(t *testing.T) {
	var x []float64
	for block := range uint32(25_000) {
		n := Key{Seed: 3, Index: 1 << 40}.Normal(block)
		x = append(x, n[:]...)
	}
	// Four standard errors of each statistic.
	assert.InDelta(t, 0, stat.Mean(x, nil), 0.013)
	assert.InDelta(t, 1, stat.Variance(x, nil), 0.018)
	assert.InDelta(t, 0, stat.ExKurtosis(x, nil), 0.062)
	assert.InDelta(t, 0, stat.Correlation(x[1:], x[:len(x)-1], nil), 0.013)
}

func TestPermute(t *testing.T) {
	order := func(epoch uint64, n int) (places []int) {
		for i := range n {
			places = append(places, Key{Purpose: Shuffle, Index: epoch}.Permute(i, n))
		}
		return places
	}
	for _, n := range []int{1, 2, 3, 16, 17, 1000} {
		for i, place := range slices.Sorted(slices.Values(order(0, n))) {
			assert.Equal(t, i, place, "n = %d", n)
		}
	}
	assert.False(t, slices.IsSorted(order(0, 1000)))
	assert.NotEqual(t, order(0, 1000), order(1, 1000))
}
