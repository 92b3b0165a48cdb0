package eval

import (
	"cmp"
	"context"

	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/inception"
	"github.com/remeanflow/remeanflow/sample/score"
)

// A pass goes through pictures once. It gathers the moments of their features, which
// without Inception are their thumbnails, projected if there are components.
type pass struct {
	Options
	stage      string
	total      int
	keep       func(i int) bool
	thumbnail  model.Geometry // zero to go by the pictures
	components score.Components

	moments   score.Moments
	extractor *inception.Extractor
	first     []model.Picture
	kept
}

func (p *pass) run(ctx context.Context, pictures Pictures) (score.Gaussian, error) {
	err := inBatches(pictures, func(batch []model.Picture) error { return p.add(ctx, batch) })
	if p.extractor != nil {
		p.extractor.Close()
	}
	if err != nil {
		return score.Gaussian{}, err
	}
	return p.moments.Gaussian()
}

func (p *pass) add(ctx context.Context, batch []model.Picture) (err error) {
	if p.first == nil {
		p.progress(p.stage)(0, p.total)
		p.first, p.thumbnail = batch[:min(len(batch), 100)], cmp.Or(p.thumbnail, thumbnailOf(batch[0].Geometry))
	}
	small := thumbnails(batch, p.thumbnail)
	features := small
	if p.Inception != nil {
		if features, err = p.extract(ctx, batch); err != nil {
			return err
		}
	} else if p.components.Axes != nil {
		features = p.components.Project(small)
	}
	size := len(features) / len(batch)
	for i, picture := range batch {
		if !p.keep(p.moments.Count + i) {
			continue
		}
		if p.Inception != nil {
			p.Features = append(p.Features, features[i*size:][:size]...)
		}
		if len(p.Labels) < keptReal {
			p.Thumbnails, p.Labels = append(p.Thumbnails, small[i*p.thumbnail.Len():][:p.thumbnail.Len()]...), append(p.Labels, picture.Label)
		}
	}
	p.moments.Add(features, size)
	p.progress(p.stage)(p.moments.Count, p.total)
	return nil
}

func (p *pass) extract(ctx context.Context, batch []model.Picture) (_ []float32, err error) {
	if p.extractor == nil {
		if p.extractor, err = p.Inception.NewExtractor(ctx, p.Engine, batch[0].Geometry, p.Resize); err != nil {
			return nil, err
		}
	}
	first, end := p.Ranks.Share(len(batch))
	var pixels []byte
	for _, picture := range batch[first:end] {
		pixels = append(pixels, picture.Pixels...)
	}
	own, err := p.extractor.Extract(ctx, pixels)
	if err != nil {
		return nil, err
	}
	all := make([]float32, len(batch)*inception.Features)
	copy(all[first*inception.Features:], own)
	return all, p.Ranks.Sum(all)
}
