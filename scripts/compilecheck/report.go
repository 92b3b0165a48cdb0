//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/train/bench"
)

// A row is one compiled kernel.
type row struct {
	*bench.Source
	measures
}

const cooperative = "matmul_cooperative"

func (r row) onTensorCores() bool { return r.Name == cooperative }

// kind is linear, conv or batched for a GEMM.
func (r row) kind() string {
	kind, _, _ := strings.Cut(r.Detail, " ")
	return kind
}

func (r row) ratio() float64 { return float64(r.instructions) / float64(max(r.multiplications, 1)) }

// leastShare is the share of a plan's FLOPs that must be on tensor cores.
const leastShare = 0.95

// bound is the most instructions for each hmma that NVIDIA's compiler may leave in a kernel's
// inner loop, or 0 for no bound. An A100 spends 8 cycles on one, so a loop within that can be
// bound by its tensor cores. SiT's layers over tokens have a tighter one. Its other layers
// have a few rows or a few columns, and wait for memory instead.
func bound(s bench.Summary, r row) float64 {
	switch sit := strings.HasPrefix(s.Group, "sit"); {
	case !r.onTensorCores() || r.Alternative:
		return 0
	case sit && strings.HasPrefix(r.Detail, "linear NT") && min(r.Result[0], r.Result[1]) >= 128:
		return 5
	case sit && r.kind() == "linear", r.kind() == "conv":
		return 8
	default:
		return 0
	}
}

// report prints the GEMMs that do a hundredth of a plan's FLOPs or more, and any kernel that
// spills or misses a bound. It returns the misses of a plan on tensor cores.
func report(w io.Writer, vendor string, s bench.Summary, rows []row) (missed error) {
	share := func(r row) float64 { return float64(r.Dispatches) * r.FLOPs / s.FLOPs }
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(share(b), share(a)) })

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "FLOPs\tregisters\tspills\tloop\tmultiplies\tratio\t")
	var spilling, registers int
	worst := map[string]float64{}
	for _, r := range rows {
		var miss error
		if r.spills > 0 || r.scratch > 0 {
			spilling, miss = spilling+1, fmt.Errorf("%s: %v spills", vendor, r.Source)
		}
		if most := bound(s, r); vendor == "nvidia" && most > 0 && r.ratio() > most {
			miss = errors.Join(miss, fmt.Errorf("%s: %v has %.1f instructions for each hmma; the bound is %g", vendor, r.Source, r.ratio(), most))
		}
		if share(r) >= 0.05 && r.multiplications == 0 {
			miss = errors.Join(miss, fmt.Errorf("%s: the inner loop of %v was not found", vendor, r.Source))
		}
		if registers, missed = max(registers, r.registers), errors.Join(missed, miss); r.onTensorCores() && !r.Alternative {
			worst[r.kind()] = max(worst[r.kind()], r.ratio())
		}
		if share(r) >= 0.01 || miss != nil || len(rows) <= 30 {
			fmt.Fprintf(table, "%.1f%%\t%d\t%d\t%d\t%d\t%.1f\t  %v\n", 100*share(r), r.registers, r.spills, r.instructions, r.multiplications, r.ratio(), r.Source)
		}
	}
	missed = errors.Join(missed, table.Flush())
	fmt.Fprintf(w, "%d pipelines, %d with spills, at most %d registers; %.2f%% of the FLOPs on tensor cores\n", len(rows), spilling, registers, 100*s.TensorCoreShare)
	if s.TensorCores != gpu.TensorCoresOn {
		return nil
	}
	fmt.Fprintf(w, "the worst ratios: linear %.1f, conv %.1f, batched %.1f\n", worst["linear"], worst["conv"], worst["batched"])
	if s.TensorCoreShare < leastShare {
		missed = errors.Join(missed, fmt.Errorf("%s: only %.1f%% of the FLOPs of %s's %s are on tensor cores", vendor, 100*s.TensorCoreShare, s.Group, s.Name))
	}
	return missed
}
