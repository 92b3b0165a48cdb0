package gpu

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/shaders"
)

// leastTuned is the work below which a kernel is not worth compiling more than once.
const leastTuned = 2.5e8

// Tuned returns an engine on the same device that times the variants of each large
// kernel, such as a product's tiles, when it first meets it, and remembers the fastest in a
// folder. An empty name turns that off. [Open] turns it on for GPUs, in the user's cache.
func (e *Engine) Tuned(dir string) *Engine {
	other := *e
	other.tilesDir = dir
	return &other
}

// tune gives a kernel its fastest body. The cache has a small file for each kernel, so
// that jobs can share it. It only saves time, so its faults are ignored.
func (e *Engine) tune(ctx context.Context, k *kernel, region func(*value) device.Region) error {
	if e.tilesDir == "" || len(k.variants) < 2 || k.work() < leastTuned {
		return nil
	}
	first, err := k.bind(region)
	if err != nil {
		return err
	}
	name := sha256.Sum256([]byte(e.device.Info().String() + first.Source))
	path := filepath.Join(e.tilesDir, fmt.Sprintf("%x", name[:12]))
	known, _ := os.ReadFile(path)
	if i := slices.IndexFunc(k.variants, func(b shaders.Body) bool { return fmt.Sprint(b) == string(known) }); i >= 0 {
		k.body = k.variants[i]
		return nil
	}

	// The trials run on whatever is in memory, and must not write to arrays.
	spare := e.NewArena()
	defer spare.Release()
	diverted := map[*value]*Array{}
	for _, o := range k.operands {
		if o.stored && o.value.array != nil {
			if diverted[o.value] = spare.Floats(o.value.len); diverted[o.value].err != nil {
				return nil // with no memory to spare, the estimate stands
			}
		}
	}
	trial, least := *k, time.Duration(math.MaxInt64)
	for _, trial.body = range k.variants {
		elapsed, err := e.time(ctx, &trial, func(v *value) device.Region {
			if diverted[v] != nil {
				return diverted[v].region()
			}
			return region(v)
		})
		if err != nil {
			return err
		}
		if elapsed < least {
			least, k.body = elapsed, trial.body
		}
	}
	_ = disk.WriteBytes(path, fmt.Append(nil, k.body))
	return nil
}

// time is the least of a few timings of a kernel, the first of which compiles it.
func (e *Engine) time(ctx context.Context, k *kernel, region func(*value) device.Region) (time.Duration, error) {
	dispatch, err := e.prepare(k, region)
	if err != nil {
		return 0, err
	}
	defer dispatch.Release()
	e.scratch.Lock()
	defer e.scratch.Unlock()
	least := time.Duration(math.MaxInt64)
	for range 4 {
		elapsed, err := e.timeDispatch(ctx, dispatch, min(1+int(e.submissionWork()/k.work()), 64))
		if err != nil {
			return 0, err
		}
		least = min(least, elapsed)
	}
	return least, nil
}

// timeDispatch is the mean time of a dispatch, repeated on an idle device.
func (e *Engine) timeDispatch(ctx context.Context, dispatch *device.Dispatch, repeats int) (time.Duration, error) {
	elapsed, err := e.device.Time(ctx, slices.Repeat([]*device.Dispatch{dispatch}, repeats))
	return elapsed / time.Duration(repeats), err
}
