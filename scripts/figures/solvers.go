package main

import (
	"context"
	"fmt"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/chart"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/sample"
)

// solvers plots each solver's error against its cost, on noise that auto never sees.
func solvers(ctx context.Context, teacher string) (*plot.Plot, error) {
	m, err := load.Open(teacher)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	e, err := gpu.Open("")
	if err != nil {
		return nil, err
	}
	defer e.Close()
	chosen, err := sample.Choose(ctx, e, m, sample.Options{}, sample.Trial{})
	if err != nil {
		return nil, err
	}
	fmt.Println("auto chooses", chosen)
	probe, err := newProbe(ctx, e, m)
	if err != nil {
		return nil, err
	}
	defer probe.Close()
	if err := probe.Refine(ctx, 160); err != nil {
		return nil, err
	}

	p := chart.New(m.Network.Family()+" teacher", "evaluations", "error, in 8-bit levels")
	for i, solver := range []sample.Solver{sample.Euler, sample.Heun, sample.Adams, sample.Exponential} {
		steps := []int{8, 12, 16, 20, 21, 22, 24, 32}
		switch {
		case solver == sample.Exponential && !m.Path.InSigma():
			continue
		case solver == sample.Euler:
			steps = []int{8, 16, 32, 64}
		case solver == sample.Heun:
			steps = []int{4, 8, 16, 32}
		}
		var points plotter.XYs
		for _, n := range steps {
			choice := sample.Choice{Solver: solver, Steps: n}
			miss, err := probe.Try(ctx, choice)
			if err != nil {
				return nil, err
			}
			fmt.Printf("%-24v %3d evaluations %8.3f\n", choice, probe.Evaluations(choice), miss)
			points = append(points, plotter.XY{X: float64(probe.Evaluations(choice)), Y: miss})
		}
		if err := chart.Curve(p, i, string(solver), points); err != nil {
			return nil, err
		}
	}
	chart.Logarithmic(&p.X)
	chart.Logarithmic(&p.Y)
	return p, nil
}

func newProbe(ctx context.Context, e *gpu.Engine, m *model.Model) (*sample.Probe, error) {
	const count = 64
	s, err := sample.New(ctx, e, m, sample.Options{Batch: count})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	noise, err := s.Draw(ctx, sample.Noise{Seed: 2}, count)
	if err != nil {
		return nil, err
	}
	return sample.NewProbe(ctx, e, m, sample.Options{}, sample.Trial{Noise: noise, Labels: sample.Cycle(m, 0, count)})
}
