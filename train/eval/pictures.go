package eval

import (
	"context"
	"image"
	"iter"
	"math"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/train/data"
)

// Pictures are of one size, and come one at a time. An error ends them.
type Pictures = iter.Seq2[model.Picture, error]

// rendered makes pictures of the values that produce gives to emit. Latents need v.
func rendered(ctx context.Context, e *gpu.Engine, d model.Description, v *vae.VAE, produce func(emit func(x []float32, label int) bool) error) Pictures {
	return func(yield func(model.Picture, error) bool) {
		r, err := vae.NewRenderer(ctx, e, d, v)
		if err == nil {
			defer r.Close()
			err = produce(func(x []float32, label int) bool {
				pixels, err := r.Render(ctx, x)
				return yield(model.Picture{Geometry: r.Geometry, Pixels: pixels, Label: label}, err) && err == nil
			})
		}
		if err != nil {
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

// Pictures generates the samples, a batch at a time.
func (s Samples) Pictures(ctx context.Context, e *gpu.Engine) Pictures {
	return rendered(ctx, e, s.Model.Description, s.VAE, func(emit func([]float32, int) bool) error {
		options, err := s.Options.Resolve(s.Model)
		if err != nil {
			return err
		}
		options.Batch = min(options.Batch, s.Count)
		sampler, err := sample.New(ctx, e, s.Model, options)
		if err != nil {
			return err
		}
		defer sampler.Close()
		for first, batch := 0, sampler.Options().Batch; first < s.Count; first += batch {
			labels := sample.Cycle(s.Model, first, min(batch, s.Count-first))
			x, err := sampler.Generate(ctx, sample.Noise{Seed: s.Seed, First: first}, labels)
			if err != nil {
				return err
			}
			for i, size := 0, s.Model.Geometry.Len(); i < len(labels); i++ {
				if !emit(x[i*size:][:size], labels[i]) {
					return nil
				}
			}
		}
		return nil
	})
}

// realPictures are so many of a set's, evenly spaced, since it may be sorted by class.
func realPictures(ctx context.Context, e *gpu.Engine, set *data.Set, v *vae.VAE, count int) Pictures {
	return rendered(ctx, e, model.Description{Geometry: set.Geometry(), Encoding: set.Encoding}, v, func(emit func([]float32, int) bool) error {
		x := make([]float32, set.Geometry().Len())
		for n := 0; n < count && ctx.Err() == nil; n++ {
			i := n * set.Len() / count
			if err := set.Image(i, false, x); err != nil || !emit(x, set.Label(i)) {
				return err
			}
		}
		return context.Cause(ctx)
	})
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
