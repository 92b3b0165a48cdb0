package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/gpu"
)

// A Kernel is all of a workload's dispatches of one kind and size.
type Kernel struct {
	Name    string  `json:"name"`
	Count   int     `json:"count"`
	Seconds float64 `json:"seconds"`
	GFLOP   float64 `json:"gflop,omitempty"`
}

// profile times each dispatch of plans that together take some seconds. Short ones
// are repeated, which hides the cost of submitting them.
func profile(ctx context.Context, plans []*gpu.Plan, seconds float64) (ranked []Kernel, err error) {
	for _, plan := range plans {
		kernels, err := plan.Profile(ctx, min(1+int(2/seconds), 20))
		if err != nil {
			return nil, err
		}
		for _, k := range kernels {
			name := strings.TrimSpace(fmt.Sprint(k.Name, " ", k.Result, " ", k.Detail))
			i := slices.IndexFunc(ranked, func(known Kernel) bool { return known.Name == name })
			if i < 0 {
				i, ranked = len(ranked), append(ranked, Kernel{Name: name})
			}
			ranked[i].Count++
			ranked[i].Seconds += k.Elapsed.Seconds()
			ranked[i].GFLOP += k.FLOPs / 1e9
		}
	}
	slices.SortStableFunc(ranked, func(a, b Kernel) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return ranked, nil
}
