package score

import (
	"cmp"
	"context"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
)

// KID is the unbiased squared MMD between two sets of features [·,size], with the kernel
// (a·b/size + 1)³ (Bińkowski et al. 2018). It is taken over the whole sets, which has the
// same expectation as the usual mean over subsets.
func KID(ctx context.Context, e *gpu.Engine, a, b []float32, size int) (float64, error) {
	mean := func(a, b []float32, within bool) (float64, error) {
		var sum, count float64
		err := products(ctx, e, a, b, size, func(i int, row []float32) {
			for j, product := range row {
				if k := float64(product)/float64(size) + 1; !within || i != j {
					sum, count = sum+k*k*k, count+1
				}
			}
		})
		return sum / count, err
	}
	aa, aErr := mean(a, a, true)
	bb, bErr := mean(b, b, true)
	ab, err := mean(a, b, false)
	return aa + bb - 2*ab, cmp.Or(aErr, bErr, err)
}

// Neighbours is the k of precision and recall. A set needs more points than this.
const Neighbours = 3

// PrecisionRecall is the share of samples that lie in the real features' manifold, and
// the share of real ones in the samples'. A set's manifold is the balls around its
// points that reach their third neighbours (Kynkäänniemi et al. 2019).
func PrecisionRecall(ctx context.Context, e *gpu.Engine, samples, reference []float32, size int) (precision, recall float64, err error) {
	ofSamples, samplesErr := radii(ctx, e, samples, size)
	ofReference, referenceErr := radii(ctx, e, reference, size)
	if err := cmp.Or(samplesErr, referenceErr); err != nil {
		return 0, 0, err
	}
	recalled := make([]bool, len(ofReference))
	err = Distances(ctx, e, samples, reference, size, func(i int, squared []float32) {
		precise := false
		for j, d := range squared {
			precise = precise || d <= ofReference[j]
			if d <= ofSamples[i] && !recalled[j] {
				recalled[j] = true
				recall++
			}
		}
		if precise {
			precision++
		}
	})
	return precision / float64(len(ofSamples)), recall / float64(len(ofReference)), err
}

func radii(ctx context.Context, e *gpu.Engine, x []float32, size int) (squared []float32, err error) {
	err = Distances(ctx, e, x, x, size, func(_ int, row []float32) {
		nearest := row[:Neighbours+1] // the point itself is one
		slices.Sort(nearest)
		for _, d := range row[len(nearest):] {
			if d < nearest[Neighbours] {
				nearest[Neighbours] = d
				slices.Sort(nearest)
			}
		}
		squared = append(squared, nearest[Neighbours])
	})
	return squared, err
}
