package bench

import (
	"context"
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/device"
)

// A Summary describes the plans of one run of a workload.
type Summary struct {
	Group string `json:"group"`
	Name  string `json:"name"`
	gpu.Arithmetic
	Batch      int `json:"batch,omitempty"`
	Dispatches int `json:"dispatches"`
	Shaders    int `json:"shaders"` // distinct ones
	// BytesMoved counts each operand once a dispatch.
	BytesMoved int `json:"bytes_moved"`
	// PeakBytes is the arrays, the constants, and the most temporaries of any one plan.
	PeakBytes int     `json:"peak_bytes"`
	FLOPs     float64 `json:"flops"`
	// TensorCoreShare is the share of those that cooperative matrices do.
	TensorCoreShare float64 `json:"tensor_core_share"`

	// Sources lists the shaders of a run, in the order of their first use. Those that only
	// tuning or setting up would compile come with them.
	Sources []*Source `json:"-"`
}

// A Source is one distinct shader.
type Source struct {
	device.Shader
	Result     gpu.Shape // as rows and columns
	Detail     string    // such as a GEMM's tile
	Dispatches int       // in one run; 0 if it only sets up, or is an alternative
	FLOPs      float64   // of one dispatch
	// Alternative means that it runs only if timing prefers it to the likeliest variant.
	Alternative bool
}

func (s *Source) String() string { return fmt.Sprint(s.Name, " ", s.Result, " ", s.Detail) }

// HasPlans is false for a whole stage, whose plans are another case's.
func (c Case) HasPlans() bool { return c.Name != pairs }

// Compile makes a workload's programs for the device's target, and does not touch the device.
func (b *Bench) Compile(ctx context.Context, c Case) (Summary, error) {
	w, err := c.prepare(ctx, gpu.Offline(b.engine.Target()).Using(c.Arithmetic))
	if err != nil {
		return Summary{}, fmt.Errorf("%v: %w", c, err)
	}
	defer w.close()
	s := Summary{Group: c.Group, Name: c.Name, Arithmetic: c.Arithmetic, Batch: w.batch}
	var programs []*gpu.Program
	var cooperative float64
	for _, plan := range w.plans {
		programs = append(programs, plan.Program())
		for _, d := range plan.Program().Dispatches {
			s.Dispatches, s.BytesMoved, s.FLOPs = s.Dispatches+1, s.BytesMoved+d.Bytes, s.FLOPs+d.FLOPs
			if d.TensorCores {
				cooperative += d.FLOPs
			}
		}
	}
	s.TensorCoreShare, s.PeakBytes, s.Sources = cooperative/max(s.FLOPs, 1), gpu.PeakBytes(programs...), sources(programs)
	for _, source := range s.Sources {
		s.Shaders += min(source.Dispatches, 1)
	}
	return s, nil
}

func sources(programs []*gpu.Program) (all []*Source) {
	known := map[string]*Source{}
	for _, p := range programs {
		for nth, pass := range slices.Insert(slices.Clone(p.Setup), 0, p.Pass) {
			for _, d := range pass.Dispatches {
				for i, v := range d.Variants {
					if known[v.Source] == nil {
						known[v.Source] = &Source{
							Name: d.Name, Source: v.Source, Writable: d.Writable(), Unchecked: d.Unchecked,
							Result: d.Result, Detail: v.Detail, FLOPs: d.FLOPs, Alternative: i > 0,
						}
						all = append(all, known[v.Source])
					}
					if i == 0 && nth == 0 {
						known[v.Source].Dispatches++
					}
				}
			}
		}
	}
	return all
}
