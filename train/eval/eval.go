// Package eval scores samples against real images, or against published statistics.
// Both stream, so memory does not grow with their number.
package eval

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/inception"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample/score"
	"github.com/remeanflow/remeanflow/train/data"
)

// keptSamples is the number of samples that KID, precision and recall use.
const keptSamples = 50_000

// Options say how to score.
type Options struct {
	Engine *gpu.Engine
	// Ranks, if set, all make the same calls and get the same results. They share the networks' work.
	Ranks *ranks.Group
	// Inception gives FID and its relatives. Without it, there is a distance on pixels.
	Inception *inception.Network
	// Resize defaults to the convention of the statistics, and for images to pytorch-fid's.
	Resize inception.Resize

	Note     func(string)                        // may be nil
	Progress func(stage string, done, total int) // may be nil; a total of 0 is unknown
}

func (o Options) progress(stage string) func(done, total int) {
	return func(done, total int) {
		if o.Progress != nil {
			o.Progress(stage, done, total)
		}
	}
}

// A Result is the scores that could be had. The others are nil.
type Result struct {
	Count  int              `json:"count,omitempty"` // of the samples
	FID    *float64         `json:"fid,omitempty"`
	Resize inception.Resize `json:"resize,omitempty"`
	// PixelDistance is the Fréchet distance on the real images' first 64 principal
	// components. It is not FID.
	PixelDistance *float64 `json:"pixel_distance,omitempty"`

	KID       *float64 `json:"kid,omitempty"`
	Precision *float64 `json:"precision,omitempty"`
	Recall    *float64 `json:"recall,omitempty"`
	// Agreement is the share of samples whose nearest real image, in pixels, has their class.
	Agreement *float64 `json:"class_agreement,omitempty"`

	// First are the first few samples.
	First []model.Picture `json:"-"`
}

// Distance returns only the FID or the pixel distance of so many samples.
func (r *Reference) Distance(ctx context.Context, samples Pictures, total int) (Result, error) {
	result, _, err := r.distance(ctx, samples, total, 0)
	return result, err
}

func (r *Reference) distance(ctx context.Context, samples Pictures, total, keep int) (Result, kept, error) {
	if err := r.TakesPictures(); err != nil {
		return Result{}, kept{}, err
	}
	p := pass{
		Options: r.Options, stage: "samples", total: total, keep: func(i int) bool { return i < keep },
		thumbnail: r.Thumbnail, components: r.Components,
	}
	g, err := p.run(ctx, samples)
	if err != nil {
		return Result{}, kept{}, err
	}
	distance, err := score.Frechet(r.gaussian, g)
	result := Result{Count: p.moments.Count, First: p.first, PixelDistance: &distance}
	if r.Inception != nil {
		result.FID, result.Resize, result.PixelDistance = &distance, r.Resize, nil
	}
	return result, p.kept, err
}

// TakesPictures reports why pictures cannot be scored, if they cannot.
func (r *Reference) TakesPictures() error {
	switch n := len(r.gaussian.Mean); {
	case r.Inception == nil && r.set == nil:
		return errNoInception
	case r.Inception != nil && n != inception.Features:
		return fmt.Errorf("the statistics are of %d features, and Inception has %d", n, inception.Features)
	}
	return nil
}

var errNoInception = settings.Errorf("statistics are of Inception's features, so images need its weights: give --inception inception to download them")

// Score returns every score of so many samples, whose labels number some classes.
func (r *Reference) Score(ctx context.Context, samples Pictures, total int, classes []string) (Result, error) {
	result, k, err := r.distance(ctx, samples, total, keptSamples)
	if err != nil || r.set == nil {
		return result, err
	}
	if size := inception.Features; min(len(k.Features), len(r.Kept.Features)) > score.Neighbours*size {
		kid, kidErr := score.KID(ctx, r.Engine, k.Features[:min(len(k.Features), keptReal*size)], r.Kept.Features, size)
		precision, recall, err := score.PrecisionRecall(ctx, r.Engine, k.Features, r.Kept.Features, size)
		if err := cmp.Or(kidErr, err); err != nil {
			return result, err
		}
		result.KID, result.Precision, result.Recall = &kid, &precision, &recall
	}
	if numbers, unmatched := (model.Description{Classes: classes}).Match(r.set.Classes); unmatched == nil && len(numbers) > 1 && k.Labels[0] >= 0 {
		agreeing := 0
		err = score.Distances(ctx, r.Engine, k.Thumbnails, r.Kept.Thumbnails, r.Thumbnail.Len(), func(i int, squared []float32) {
			if numbers[r.Kept.Labels[slices.Index(squared, slices.Min(squared))]] == k.Labels[i] {
				agreeing++
			}
		})
		result.Agreement = new(float64(agreeing) / float64(len(k.Labels)))
	}
	return result, err
}

// A Job is one whole evaluation.
type Job struct {
	Options
	// The samples are a model's, or else the images or statistics at Path.
	Samples Samples
	Path    string
	// Reference is the path of real images or statistics.
	Reference string
	// Sheet asks for the first samples beside their nearest real images.
	Sheet bool
}

// Run returns the scores, and the sheet if it was asked for.
func (j Job) Run(ctx context.Context) (result Result, sheet image.Image, err error) {
	pictures, size, given, err := j.samples(ctx)
	if err != nil {
		return result, nil, err
	}
	if given != nil && j.Resize == "" {
		j.Resize = given.Resize
	}
	r, err := j.Open(ctx, j.Reference, size)
	if err != nil {
		return result, nil, err
	}
	defer r.Close()
	switch {
	case j.Sheet && (given != nil || r.set == nil):
		return result, nil, settings.Errorf("a sheet of neighbours needs images on both sides, not statistics")
	case given != nil && r.set != nil && j.Inception == nil:
		return result, nil, errNoInception
	case given != nil:
		distance, err := score.Frechet(r.gaussian, given.Gaussian)
		return Result{FID: &distance, Resize: r.Resize}, nil, err
	}
	classes := model.Numbered(1)
	if m := j.Samples.Model; m != nil {
		classes = m.Classes
	}
	if result, err = r.Score(ctx, pictures, j.Samples.Count, classes); err == nil && j.Sheet {
		sheet, err = r.nearest(ctx, result.First)
	}
	return result, sheet, err
}

// samples returns pictures and their size, or statistics.
func (j Job) samples(ctx context.Context) (_ Pictures, size image.Point, _ *Statistics, err error) {
	if m := j.Samples.Model; m != nil {
		g, err := vae.PicturesOf(m.Description, j.Samples.VAE)
		if err == nil {
			_, err = j.Samples.Options.Resolve(m)
		}
		return j.Generate(ctx, j.Samples), g.Size(), nil, err
	}
	if given, err := readStatistics(j.Path); given != nil || err != nil {
		return nil, size, given, err
	}
	size, err = sizeOf(ctx, j.Path)
	return data.Options{Note: j.Note}.Stream(ctx, j.Path), size, nil, err
}
