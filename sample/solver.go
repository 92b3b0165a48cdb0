package sample

import "github.com/remeanflow/remeanflow/model"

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

// A stage is one evaluation. A solve keeps a state x and a probe y, both the
// noise at first, and each stage does
//
//	k = u(y, r, t);  x ← x + advance·k;  y ← x + lead·k
//
// so one compiled plan serves every solver, and the state never leaves the device.
type stage struct{ r, t, advance, lead float64 }

func (s Solver) stages(path model.Path, steps int) []stage {
	var stages []stage
	grid := path.Grid(steps)
	for i := range steps {
		t, next := grid[i], grid[i+1]
		delta := next - t
		switch {
		case s == MeanFlow:
			stages = append(stages, stage{r: next, t: t, advance: delta})
		case s == Euler || i == steps-1 && path.EulerLast:
			stages = append(stages, stage{r: t, t: t, advance: delta})
		default:
			stages = append(stages,
				stage{r: t, t: t, advance: delta / 2, lead: delta / 2},
				stage{r: next, t: next, advance: delta / 2})
		}
	}
	return stages
}
