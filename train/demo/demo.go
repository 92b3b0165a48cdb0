// Package demo compares a Fashion-MNIST student with its teacher.
package demo

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"path/filepath"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/picture"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/sample"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train/data"
	"github.com/remeanflow/remeanflow/train/data/fashion"
	"github.com/remeanflow/remeanflow/train/recipe"
)

// PictureFile is the comparison's name in the run folder.
const PictureFile = "samples.png"

// Samples is the number of images behind each score.
const Samples = 5000

// A Result is one way of sampling, and how well it did.
type Result struct {
	Name        string
	Evaluations int
	// Distance is the Fréchet distance to the test set, on its first 64
	// principal components. Real training images score about 0.5.
	Distance float64

	model.Description
	pixels []byte
}

// CheckData refuses images that [Compare] could not score a model of.
func CheckData(ctx context.Context, path string) error {
	set, err := data.Open(ctx, path)
	if err != nil {
		return err
	}
	defer set.Close()
	if !slices.Equal(set.Classes, fashion.Classes()) {
		return fmt.Errorf("%s is not Fashion-MNIST; for other images, use run --recipe small", path)
	}
	return nil
}

// Compare samples the teacher and the student of a run folder on the same noise,
// scores them, and draws them side by side. The teacher uses the solver of the
// folder's pairs, and then a single step.
func Compare(ctx context.Context, e *gpu.Engine, dir string) ([]Result, error) {
	teacher := sample.Method{Solver: sample.Heun, Steps: 8}
	if pairs, err := coupling.ReadManifest(filepath.Join(dir, recipe.PairsDir)); err == nil { // a baseline may have none
		teacher = cmp.Or(pairs.Series[coupling.Synthetic].Method(), teacher)
		teacher.Guidance = 1
	}
	components, err := fashion.Components()
	if err != nil {
		return nil, err
	}
	var results []Result
	for _, way := range []struct {
		name, file string
		method     sample.Method
	}{
		{fmt.Sprintf("Teacher, %d steps", teacher.Steps), load.TeacherFile, teacher},
		{"Teacher, 1 step", load.TeacherFile, sample.Method{Solver: sample.Euler, Steps: 1}},
		{"Student, 1 step", load.StudentFile, sample.Method{Steps: 1}},
	} {
		r, err := generate(ctx, e, filepath.Join(dir, way.file), way.method)
		if err != nil {
			return nil, err
		}
		r.Name = way.name
		if r.Distance, err = components.Distance(model.Values(r.pixels)); err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, picture.Save(filepath.Join(dir, PictureFile), draw(results))
}

func generate(ctx context.Context, e *gpu.Engine, path string, method sample.Method) (Result, error) {
	m, err := load.Open(path)
	if err != nil {
		return Result{}, err
	}
	defer m.Close()
	s, err := sample.New(ctx, e, m, sample.Options{Method: method})
	if err != nil {
		return Result{}, err
	}
	defer s.Close()
	x, err := s.Generate(ctx, sample.Noise{}, sample.Cycle(m, 0, Samples))
	return Result{Evaluations: s.Evaluations(), Description: m.Description, pixels: model.ToPixels(x)}, err
}

// draw makes a panel for each result and a row for each class, from the first
// images generated.
func draw(results []Result) image.Image {
	const columns, zoom, gap, margin = 6, 2, 2, 16
	g, classes := results[0].Geometry, results[0].Classes
	cell := image.Pt(g.Width*zoom+gap, g.Height*zoom+gap)
	origin := image.Pt(margin+11*picture.CharWidth, margin+2*picture.LineHeight+8)
	panel := columns*cell.X + margin
	sheet := picture.NewSheet(origin.Add(image.Pt(len(results)*panel, len(classes)*cell.Y+margin)))

	for row, class := range classes {
		sheet.Caption(image.Pt(margin, origin.Y+row*cell.Y+(cell.Y-picture.LineHeight)/2), class)
	}
	for i, r := range results {
		left := origin.X + i*panel
		sheet.Caption(image.Pt(left, margin), r.Name)
		sheet.Caption(image.Pt(left, margin+picture.LineHeight+2), fmt.Sprintf("evaluations %d, distance %.1f", r.Evaluations, r.Distance))
		for n := range columns * len(classes) {
			at := image.Pt(left+n/len(classes)*cell.X, origin.Y+n%len(classes)*cell.Y)
			sheet.Put(at, g.Image(r.pixels[n*g.Len():][:g.Len()]), zoom)
		}
	}
	return sheet.RGBA
}
