package sample

import (
	"math"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/remeanflow/remeanflow/model"
)

// order is the number of terms that a step is predicted from. Its correction has one more.
const order = 4

// predictAndCorrect is a variable-step Adams–Bashforth predictor with an
// Adams–Moulton corrector. The stage at point i evaluates the predicted state there,
// corrects the step that led to it, and predicts the next from the corrected state.
// The last prediction is the result.
func (s Solver) predictAndCorrect(grid []model.Point) (stages []stage) {
	variable := s.variable(grid)
	var known []float64 // the places of the terms, newest first
	for i, here := range grid[:len(grid)-1] {
		known = append([]float64{here.S}, known[:min(len(known), order)]...)
		st := slopeAt(here, 0, 0)
		if s == Exponential { // the predicted image
			st.onU, st.onZ = -here.T, 1
		}
		if i > 0 {
			st.advance = s.integrate(known, grid[i-1].S, here.S, variable)
		}
		if here.Carry != 0 && grid[i+1].S == 0 { // below the least σ, a network's wiggles are not worth following
			known = known[:1]
		}
		st.lead = s.integrate(known[:min(len(known), order)], here.S, grid[i+1].S, variable)
		stages = append(stages, st)
	}
	last := &stages[len(stages)-1]
	last.advance, last.lead = last.advance.then(last.lead), step(0)
	return stages
}

// variable is the function of the place that terms are best followed by a polynomial
// in, as measured on an EDM2 teacher. Towards the noise, steps in σ grow, and a
// polynomial in σ itself would need twice as many.
func (s Solver) variable(grid []model.Point) func(float64) float64 {
	switch first := grid[0]; {
	case first.Carry != 0 && first.S < grid[1].S:
		return math.Log
	case s == Exponential:
		return math.Sqrt
	default:
		return func(place float64) float64 { return place }
	}
}

// then is the blend that does b and then next.
func (b blend) then(next blend) blend {
	for j, w := range b.weights {
		next.weights[j] += next.keep * w
	}
	next.keep *= b.keep
	return next
}

// integrate takes the state from one place to another, along the polynomial through
// the terms at the known places.
func (s Solver) integrate(known []float64, from, to float64, variable func(float64) float64) blend {
	const nodes = 16
	b := blend{keep: 1}
	if s == Exponential {
		b.keep = to / from
	}
	for j := range known {
		switch {
		case s == Adams:
			slope := func(a float64) float64 { return lagrange(known, j, from+a*(to-from), variable) }
			b.weights[j] = (to - from) * quad.Fixed(slope, 0, 1, nodes, nil, 0)
		case to == 0: // all that is left of x is the image at σ = 0
			b.weights[j] = 1
		default:
			// With the image D, dx/dσ = (x − D)/σ, so d(x/σ) = D·d(1/σ).
			image := func(a float64) float64 {
				sigma := from * math.Pow(to/from, a)
				return lagrange(known, j, sigma, variable) * to / sigma
			}
			b.weights[j] = math.Log(from/to) * quad.Fixed(image, 0, 1, nodes, nil, 0)
		}
	}
	return b
}

// lagrange is the polynomial in variable(s) that is 1 at known[j], and 0 at the others.
func lagrange(known []float64, j int, s float64, variable func(float64) float64) float64 {
	value := 1.0
	for m, other := range known {
		if m != j {
			value *= (variable(s) - variable(other)) / (variable(known[j]) - variable(other))
		}
	}
	return value
}
