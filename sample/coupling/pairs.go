package coupling

import (
	"context"

	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/sample"
)

// synthetic makes count synthetic pairs, from the first on.
func (job Job) synthetic(ctx context.Context, s *sample.Sampler, first, count int) (b batch, err error) {
	b.labels = sample.Cycle(job.Teacher, first, count)
	if job.FollowData {
		n := job.Images.Len()
		for i := range b.labels {
			epoch := random.Key{Seed: job.Seed, Purpose: random.PairLabels, Index: uint64((first + i) / n)}
			b.labels[i] = job.Images.Label(epoch.Permute((first+i)%n, n))
		}
	}
	if b.z, err = s.Draw(ctx, sample.Noise{Seed: job.Seed, First: first, Pairs: true}, count); err != nil {
		return b, err
	}
	b.x, err = s.Transform(ctx, b.z, b.labels)
	return b, err
}

// real makes count real pairs, from the first on.
func (job Job) real(ctx context.Context, s *sample.Sampler, first, count int) (batch, error) {
	b, err := job.realImages(first, count)
	if err == nil {
		b.z, err = s.Invert(ctx, b.x, b.labels)
	}
	return b, err
}

// realImages goes through the images and then through their mirrors. The order is
// shuffled, so that a few pairs are a fair sample of data that is sorted by class.
func (job Job) realImages(first, count int) (batch, error) {
	n, size := job.Images.Len(), job.Teacher.Geometry.Len()
	b := batch{x: make([]float32, count*size)}
	for row := range count {
		i := random.Key{Seed: job.Seed, Purpose: random.PairOrder}.Permute((first+row)%n, n)
		if err := job.Images.Image(i, first+row >= n, b.x[row*size:][:size]); err != nil {
			return b, err
		}
		b.labels = append(b.labels, job.Images.Label(i))
	}
	return b, nil
}
