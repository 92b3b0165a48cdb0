// Package bench measures kernels and whole steps on a device.
//
// Workloads that are compared take turns, round after round. A ratio is the median
// of those within each round, so it holds even on a machine whose speed wanders.
package bench

import (
	"context"
	"slices"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
)

// A Result is one workload's speed.
type Result struct {
	Group   string  `json:"group"`
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
	GFLOPs  float64 `json:"gflops,omitempty"` // per second, in matrix products
	GBs     float64 `json:"gbs,omitempty"`    // gigabytes moved per second
	// Relative is the time as a multiple of the first workload's in the group.
	// Where they differ in size, it is the time for each FLOP.
	Relative float64 `json:"relative"`
}

// A workload is something to time. It submits its work and does not wait.
type workload struct {
	name         string
	flops, bytes float64
	run          func(context.Context) error
	close        func()
}

// A Group is workloads that are compared with each other.
type Group struct {
	Name      string
	workloads []preparer
	perFLOP   bool
}

// Groups lists the benchmarks.
func Groups() []Group { return append(kernelGroups(), stepGroups()...) }

const (
	rounds = 31
	turn   = 80 * time.Millisecond
)

// Run times the group.
func (g Group) Run(ctx context.Context, e *gpu.Engine) ([]Result, error) {
	var loads []workload
	for _, prepare := range g.workloads {
		w, err := prepare(ctx, e)
		if err != nil {
			return nil, err
		}
		defer w.close()
		if _, err := w.time(ctx, e, 1); err != nil { // drivers compile at the first dispatch
			return nil, err
		}
		loads = append(loads, w)
	}

	seconds, ratios := make([][]float64, len(loads)), make([][]float64, len(loads))
	for round := range rounds {
		for i, w := range loads {
			repeats := 1
			if round > 0 {
				repeats += int(turn.Seconds() / seconds[i][round-1])
			}
			elapsed, err := w.time(ctx, e, repeats)
			if err != nil {
				return nil, err
			}
			seconds[i] = append(seconds[i], elapsed.Seconds())
			ratios[i] = append(ratios[i], seconds[i][round]/seconds[0][round])
		}
	}

	results := make([]Result, len(loads))
	for i, w := range loads {
		s := median(seconds[i])
		results[i] = Result{g.Name, w.name, s, w.flops / s / 1e9, w.bytes / s / 1e9, median(ratios[i])}
		if g.perFLOP {
			results[i].Relative *= loads[0].flops / w.flops
		}
	}
	return results, nil
}

func median(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }

// time returns the mean time of some runs, up to when the device has finished.
func (w workload) time(ctx context.Context, e *gpu.Engine, repeats int) (time.Duration, error) {
	start := time.Now()
	for range repeats {
		if err := w.run(ctx); err != nil {
			return 0, err
		}
	}
	err := e.Wait(ctx)
	return max(time.Since(start)/time.Duration(repeats), 1), err
}
