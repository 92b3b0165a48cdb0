package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/remeanflow/remeanflow/internal/chart"
	"github.com/remeanflow/remeanflow/train/eval"
)

// methods prints every score, seed by seed, and plots the means against the steps.
func methods(_ context.Context, dir string) (*plot.Plot, error) {
	files, err := filepath.Glob(filepath.Join(dir, "*", "scores", "*.json"))
	if err != nil {
		return nil, err
	}
	distances, agreements := map[string][]float64{}, map[string][]float64{}
	for _, file := range files {
		var r eval.Result
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, &r)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		distances[name], agreements[name] = append(distances[name], *r.PixelDistance), append(agreements[name], *r.Agreement)
	}
	for _, name := range slices.Sorted(maps.Keys(distances)) {
		fmt.Printf("%-22s distance %.2f mean %.2f, agreement %.3f\n", name, distances[name], stat.Mean(distances[name], nil), agreements[name])
	}

	p := chart.New("One-step samples", "training steps", "pixel distance")
	for i, method := range []string{"remeanflow", "meanflow", "distilled"} {
		var points plotter.XYs
		for steps := 175; steps <= 1400; steps *= 2 {
			points = append(points, plotter.XY{X: float64(steps), Y: stat.Mean(distances[fmt.Sprint(method, "-", steps)], nil)})
		}
		if err := chart.Curve(p, i, []string{"Re-MeanFlow", "MeanFlow", "Distilled MeanFlow"}[i], points); err != nil {
			return nil, err
		}
	}
	p.X.Min, p.Y.Min = 0, 0
	return p, nil
}
