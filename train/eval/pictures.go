package eval

import (
	"cmp"
	"context"
	"image"
	"iter"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample"
)

// Pictures are of one size, and come one at a time. An error ends them.
type Pictures = iter.Seq2[model.Picture, error]

// A series is count images, which are made a batch at a time.
type series struct {
	model.Description
	vae          *vae.VAE // for latents
	count, batch int
	values       func(first, count int) ([]float32, error)
	label        func(i int) int
}

// each renders the images, which the ranks share out, until yield returns false.
func (s series) each(ctx context.Context, o Options, yield func(model.Picture, error) bool) error {
	r, err := vae.NewRenderer(ctx, o.Engine, s.Description, s.vae)
	if err != nil {
		return err
	}
	defer r.Close()
	done := 0
	for batch, err := range o.Ranks.Spread((s.count-1)/s.batch+1, func(i int) ([]byte, error) {
		x, err := s.values(i*s.batch, min(s.batch, s.count-i*s.batch))
		if err != nil {
			return nil, err
		}
		return r.Render(ctx, x)
	}) {
		if err != nil {
			return err
		}
		for pixels := range slices.Chunk(batch, r.Len()) {
			if done++; !yield(model.Picture{Geometry: r.Geometry, Pixels: pixels, Label: s.label(done - 1)}, nil) {
				return nil
			}
		}
	}
	return nil
}

// ending turns a function that may fail into pictures that end with its error.
func ending(each func(yield func(model.Picture, error) bool) error) Pictures {
	return func(yield func(model.Picture, error) bool) {
		if err := each(yield); err != nil {
			yield(model.Picture{}, err)
		}
	}
}

// Samples are a model's, of each class in turn.
type Samples struct {
	Model   *model.Model
	Options sample.Options
	VAE     *vae.VAE // for a latent model
	Seed    uint64
	Count   int
}

// Generate makes the samples, a batch at a time.
func (o Options) Generate(ctx context.Context, s Samples) Pictures {
	return ending(func(yield func(model.Picture, error) bool) error {
		options, err := s.Options.Resolve(s.Model)
		if err != nil {
			return err
		}
		options.Batch = min(options.Batch, (s.Count-1)/o.Ranks.Size()+1)
		sampler, err := sample.NewShared(ctx, o.Engine, s.Model, options, s.Count, o.Ranks, o.Note)
		if err != nil {
			return err
		}
		defer sampler.Close()
		return series{s.Model.Description, s.VAE, s.Count, options.Batch,
			func(first, count int) ([]float32, error) {
				return sampler.Generate(ctx, sample.Noise{Seed: s.Seed, First: first}, sample.Cycle(s.Model, first, count))
			},
			func(i int) int { return sample.Cycle(s.Model, i, 1)[0] },
		}.each(ctx, o, yield)
	})
}

// pictures are so many of the real ones, evenly spaced, since they may be sorted by class.
func (r *Reference) pictures(ctx context.Context, count int) Pictures {
	set, size := r.set, r.set.Geometry().Len()
	place := func(i int) int { return i * set.Len() / count }
	all := series{model.Description{Geometry: set.Geometry(), Encoding: set.Encoding}, r.vae, count, 32,
		func(first, count int) (x []float32, err error) {
			x = make([]float32, count*size)
			for i := 0; i < count && err == nil; i++ {
				err = set.Image(place(first+i), false, x[i*size:][:size])
			}
			return x, cmp.Or(err, context.Cause(ctx))
		},
		func(i int) int { return set.Label(place(i)) },
	}
	return ending(func(yield func(model.Picture, error) bool) error { return all.each(ctx, r.Options, yield) })
}

// inBatches visits pictures some at a time.
func inBatches(pictures Pictures, visit func([]model.Picture) error) error {
	const size = 256
	var batch []model.Picture
	for p, err := range pictures {
		if batch = append(batch, p); err == nil && len(batch) == size {
			err, batch = visit(batch), nil
		}
		if err != nil {
			return err
		}
	}
	if batch == nil {
		return nil
	}
	return visit(batch)
}

// thumbnailOf is the size at which pictures are compared pixel by pixel.
func thumbnailOf(g model.Geometry) model.Geometry {
	const most = 1024
	if g.Len() > most {
		side := map[int]int{1: 32, 3: 16}[g.Channels]
		shrink := math.Sqrt(float64(g.Height*g.Width)) / float64(side)
		g.Height, g.Width = max(int(float64(g.Height)/shrink), 1), max(int(float64(g.Width)/shrink), 1)
	}
	return g
}

// thumbnails are pictures at a size, as values [N,H,W,C].
func thumbnails(pictures []model.Picture, g model.Geometry) []float32 {
	var pixels []byte
	for _, p := range pictures {
		if p.Geometry != g {
			if p.Pixels = picture.Fit(picture.RGBA(p.Image(p.Pixels)), g.Size()); g.Channels == 1 {
				p.Pixels = picture.Grey(p.Pixels)
			}
		}
		pixels = append(pixels, p.Pixels...)
	}
	return model.Values(pixels)
}

// Grid lays pictures out in rows.
func Grid(pictures []model.Picture, columns int) image.Image {
	size := pictures[0].Size()
	zoom := max(64/max(size.X, size.Y), 1)
	grid := picture.NewGrid(size.Mul(zoom), len(pictures), columns)
	for i, p := range pictures {
		grid.Put(grid.Cell(i), p.Image(p.Pixels), zoom)
	}
	return grid.RGBA
}
