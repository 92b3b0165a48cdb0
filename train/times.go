package train

import (
	"math"

	"github.com/remeanflow/remeanflow/internal/random"
)

// Times is a distribution of the times r ≤ t.
type Times string

// The distributions. A row with r = t uses only the t.
const (
	// Uniform draws t from (0, 1), and r from (0, t).
	Uniform Times = "uniform"
	// UShaped draws t with density ∝ cosh(4t − 2), which favours both ends, and
	// t − r = sigmoid(N(−0.8, 1)). Long intervals from near the noise are
	// extended to r = 0, since that is where a one-step sample goes.
	UShaped Times = "u-shaped"
	// LogitNormal sorts two draws of sigmoid(N(−0.4, 1)).
	LogitNormal Times = "logit-normal"
)

// draw returns one row's times, no later than start.
func (d Times) draw(key random.Key, start float64) (r, t float64) {
	u, n := key.Uniform(0), key.Normal(1)
	switch d {
	case UShaped:
		t = min(0.5+math.Asinh((2*u[0]-1)*math.Sinh(2))/4, start)
		if r = max(0, t-sigmoid(n[0]-0.8)); t > 0.8 && r < 0.4 {
			r = 0
		}
		return r, t
	case LogitNormal:
		a, b := min(sigmoid(n[0]-0.4), start), min(sigmoid(n[1]-0.4), start)
		return min(a, b), max(a, b)
	default:
		return u[0] * u[1] * start, u[0] * start
	}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
