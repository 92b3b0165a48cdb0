package sample

import (
	"slices"

	"github.com/remeanflow/remeanflow/model"
)

// A Solver is a way of stepping from noise to data.
type Solver string

// The solvers.
const (
	// Euler spends one evaluation a step.
	Euler Solver = "euler"
	// Heun corrects each step with a second evaluation.
	Heun Solver = "heun"
	// MeanFlow takes a student's average velocity over each step, which is
	// exact for a perfect student: z_r = z_t − (t − r)·u(z_t, r, t).
	MeanFlow Solver = "meanflow"
)

// A stage is one evaluation. A solve keeps a state x and a probe y, equal at
// first, and each stage does
//
//	k = slope at y;  x ← x + advance·k;  y ← x + lead·k
//
// so one compiled plan serves every solver, and the state never leaves the device.
type stage struct {
	model.Point
	r, advance, lead float64
}

// coefficients are a stage as the device reads it.
func (s stage) coefficients() []float32 {
	return []float32{float32(s.r), float32(s.T), float32(s.Scale), float32(s.Carry), float32(s.advance), float32(s.lead)}
}

// stages lists the evaluations from noise to data.
func (s Solver) stages(path model.Path, steps int) []stage {
	if s == MeanFlow { // an average velocity is over t, whatever the teacher's coordinates
		path.MinSigma = 0
	}
	return s.along(path.Grid(steps), path.EulerLast)
}

// inverseStages lists those from data to noise. The slope is undefined at σ = 0,
// so a path in σ takes the image as its state at the least σ.
func (s Solver) inverseStages(path model.Path, steps int) []stage {
	grid := path.Grid(steps)
	if path.MinSigma > 0 {
		grid = grid[:steps]
	}
	slices.Reverse(grid)
	return s.along(grid, false)
}

func (s Solver) along(grid []model.Point, eulerLast bool) []stage {
	var stages []stage
	for i, next := range grid[1:] {
		here := grid[i]
		delta := next.S - here.S
		switch {
		case s == MeanFlow:
			stages = append(stages, stage{Point: here, r: next.T, advance: delta})
		case s == Euler || i == len(grid)-2 && eulerLast:
			stages = append(stages, stage{Point: here, r: here.T, advance: delta})
		default:
			stages = append(stages,
				stage{Point: here, r: here.T, advance: delta / 2, lead: delta / 2},
				stage{Point: next, r: next.T, advance: delta / 2})
		}
	}
	return stages
}
