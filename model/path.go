package model

import (
	"cmp"
	"math"

	"github.com/remeanflow/remeanflow/internal/settings"
)

// A Path says how a model's flow is followed from noise to data. Solvers see only
// its grid, and give different numbers in different coordinates.
type Path struct {
	// Start is the time at which sampling begins, from Start times unit noise.
	Start float64 `json:"start"`
	// EulerLast leaves the last step uncorrected, for a network that cannot be
	// evaluated at t = 0.
	EulerLast bool `json:"euler_last"`
	// MinSigma, if set, makes the coordinates σ = t/(1 − t) and x = z/(1 − t).
	// The grid is then even in σ^(1/7) down to MinSigma, and ends with a step to 0.
	MinSigma float64 `json:"min_sigma,omitempty"`
	// GuidedChannels limits classifier-free guidance to the first so many; 0 is all.
	GuidedChannels int `json:"guided_channels,omitempty"`
}

// InSigma reports whether the coordinates are σ and x.
func (p Path) InSigma() bool { return p.MinSigma > 0 }

// A Point is a place on a path. With the solver's state x there, the network sees
// z = Scale·x at time T, and the slope is dx/dS = Carry·z + Scale·u.
type Point struct{ S, T, Scale, Carry float64 }

// At is the point at a time. The first state of a solve is At(Start).S times a draw
// from the prior.
func (p Path) At(t float64) Point {
	if p.InSigma() {
		return Point{S: t / (1 - t), T: t, Scale: 1 - t, Carry: 1}
	}
	return Point{S: t, T: t, Scale: 1}
}

// Grid returns the steps + 1 points of the family's own sampler, from the noise to
// the data.
func (p Path) Grid(steps int) []Point {
	const rho = 7
	grid := make([]Point, steps+1)
	for i := range grid {
		t := p.Start * float64(steps-i) / float64(steps)
		if p.InSigma() && i < steps {
			high, low := math.Pow(p.At(p.Start).S, 1.0/rho), math.Pow(p.MinSigma, 1.0/rho)
			sigma := math.Pow(high+(low-high)*float64(i)/float64(max(steps-1, 1)), rho)
			t = sigma / (1 + sigma)
		}
		grid[i] = p.At(t)
	}
	return grid
}

func (p Path) check() error {
	if p.InSigma() && (p.Start >= 1 || !p.EulerLast) {
		return settings.Errorf("a path in σ must start below t = 1, and end with an Euler step")
	}
	return cmp.Or(
		settings.InRange("the path's start", p.Start, 0.5, 1),
		settings.InRange("the path's least σ", p.MinSigma, 0, 1),
		settings.InRange("the guided channels", p.GuidedChannels, 0, 4096))
}
