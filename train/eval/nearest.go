package eval

import (
	"cmp"
	"context"
	"image"
	"slices"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/remeanflow/remeanflow/model"
)

// nearest draws a row for each of the first samples: the sample, and then the real images
// that are nearest to it in pixels, out of all of them. A copy shows as a repeated picture.
func (r *Reference) nearest(ctx context.Context, samples []model.Picture) (image.Image, error) {
	const rows, neighbours = 12, 7
	type candidate struct {
		model.Picture
		distance float32
	}
	samples = samples[:min(len(samples), rows)]
	size, own, best := r.Thumbnail.Len(), thumbnails(samples, r.Thumbnail), make([][]candidate, len(samples))
	gap := blas32.Vector{N: size, Inc: 1, Data: make([]float32, size)}
	for p, err := range r.pictures(ctx, r.set.Len()) {
		if err != nil {
			return nil, err
		}
		small := blas32.Vector{N: size, Inc: 1, Data: thumbnails([]model.Picture{p}, r.Thumbnail)}
		for i := range samples {
			copy(gap.Data, own[i*size:])
			blas32.Axpy(-1, small, gap)
			c := candidate{p, blas32.Dot(gap, gap)}
			at, _ := slices.BinarySearchFunc(best[i], c, func(a, b candidate) int { return cmp.Compare(a.distance, b.distance) })
			best[i] = slices.Insert(best[i], at, c)[:min(len(best[i])+1, neighbours)]
		}
	}
	var cells []model.Picture
	for i, s := range samples {
		cells = append(cells, s)
		for _, c := range best[i] {
			cells = append(cells, c.Picture)
		}
	}
	return Grid(cells, len(cells)/len(samples)), nil
}
