package model

import "github.com/remeanflow/remeanflow/internal/settings"

// A Path says how a model's flow is followed from noise to data.
type Path struct {
	// Start is the time at which sampling begins.
	Start float64 `json:"start"`
	// EulerLast leaves the last step uncorrected, for a network that cannot be
	// evaluated at t = 0.
	EulerLast bool `json:"euler_last"`
}

// Grid returns the steps + 1 times of a solve, from Start down to 0.
func (p Path) Grid(steps int) []float64 {
	grid := make([]float64, steps+1)
	for i := range grid {
		grid[i] = p.Start * float64(steps-i) / float64(steps)
	}
	return grid
}

func (p Path) check() error { return settings.InRange("the path's start", p.Start, 0.5, 1) }
