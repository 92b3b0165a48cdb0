package sample

import (
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/model"
)

// A Solver is a way of stepping between noise and data.
type Solver string

// The solvers.
const (
	// Euler spends one evaluation a step.
	Euler Solver = "euler"
	// Heun corrects each step with a second evaluation.
	Heun Solver = "heun"
	// Adams predicts each step from the slopes of the last few, and corrects it with
	// the slope that the next step needs anyway. That is one evaluation a step.
	Adams Solver = "adams"
	// Exponential is like Adams, but solves the part of the flow that is linear in x
	// exactly, and extrapolates only the predicted image. It needs a path in σ.
	Exponential Solver = "exponential"
	// MeanFlow takes a student's average velocity over each step, which is
	// exact for a perfect student: z_r = z_t − (t − r)·u(z_t, r, t).
	MeanFlow Solver = "meanflow"
	// Auto stands for the cheapest of the others that is exact enough; see [Choose].
	Auto Solver = "auto"
)

func (s Solver) multistep() bool { return s == Adams || s == Exponential }

// A stage is one evaluation. A solve keeps a state x, a probe y that at first
// equals it, and the last few terms k. Each stage does
//
//	k₀ = onU·u + onZ·z, at y;  x ← advance(x, k);  y ← lead(x, k)
//
// so one compiled plan serves every solver, and the state never leaves the device.
type stage struct {
	model.Point
	r             float64
	guided        bool
	onU, onZ      float64
	advance, lead blend
}

// A blend is keep·x + Σ weights[j]·kⱼ, where k₀ is the newest term.
type blend struct {
	keep    float64
	weights [order + 1]float64
}

// step is x + size·k₀.
func step(size float64) blend { return blend{1, [order + 1]float64{size}} }

// slopeAt is a stage whose term is the slope dx/dS.
func slopeAt(p model.Point, advance, lead float64) stage {
	return stage{Point: p, r: p.T, onU: p.Scale, onZ: p.Carry, advance: step(advance), lead: step(lead)}
}

// pathFor is the path that the solver takes. An average velocity is over t,
// whatever the teacher's coordinates.
func (s Solver) pathFor(path model.Path) model.Path {
	if s == MeanFlow {
		path.MinSigma = 0
	}
	return path
}

// grid lists the points of a solve from noise to data. Multistep solvers start and
// end with little to go on, and flows in t bend most at their ends, so there they
// crowd their steps towards both ends.
func (s Solver) grid(path model.Path, steps int) []model.Point {
	grid := path.Grid(steps)
	if s.multistep() && !path.InSigma() {
		for i := range grid {
			grid[i] = path.At(path.Start * (1 + math.Cos(math.Pi*float64(i)/float64(steps))) / 2)
		}
	}
	return grid
}

// stages lists the evaluations from noise to data. The slope jumps where guidance
// begins and ends, so the solver stops there and starts afresh.
func (m Method) stages(path model.Path) (stages []stage) {
	path = m.Solver.pathFor(path)
	grid := m.Solver.grid(path, m.Steps)
	for _, piece := range m.GuidanceInterval.cut(path, grid) {
		first, last := piece[0], piece[len(piece)-1]
		for _, s := range m.Solver.along(piece, path.EulerLast && last.T == 0) {
			s.guided = m.Guidance != 1 && m.GuidanceInterval.holds((first.T+last.T)/2)
			stages = append(stages, s)
		}
	}
	return stages
}

// inverseStages lists those from data to noise, unguided. The slope is undefined at
// σ = 0, so a path in σ takes the image as its state at the least σ.
func (m Method) inverseStages(path model.Path) []stage {
	grid := m.Solver.grid(path, m.Steps)
	if path.InSigma() {
		grid = m.Solver.grid(path, max(m.Steps, 2))
		grid = grid[:len(grid)-1]
	}
	slices.Reverse(grid)
	return m.Solver.along(grid, false)
}

func (s Solver) along(grid []model.Point, eulerLast bool) (stages []stage) {
	if s.multistep() {
		return s.predictAndCorrect(grid)
	}
	for i, next := range grid[1:] {
		here := grid[i]
		delta := next.S - here.S
		switch {
		case s == MeanFlow:
			stages = append(stages, slopeAt(here, delta, 0))
			stages[i].r = next.T
		case s == Euler || i == len(grid)-2 && eulerLast:
			stages = append(stages, slopeAt(here, delta, 0))
		default:
			stages = append(stages, slopeAt(here, delta/2, delta/2), slopeAt(next, delta/2, 0))
		}
	}
	return stages
}
