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
	"github.com/remeanflow/remeanflow/gpu/internal/compile"
	"github.com/remeanflow/remeanflow/internal/disk"
)

// Tuned returns an engine on the same device that times the variants of each large
// kernel, such as a product's tiles, when it first meets it, and remembers the fastest in a
// folder. An empty name turns that off. [Open] turns it on for GPUs, in the user's cache.
func (e *Engine) Tuned(dir string) *Engine {
	other := *e
	other.tilesDir, other.target.Variants = dir, dir != ""
	return &other
}

// cachePath is where a dispatch's fastest variant is remembered. The cache has a small file
// for each kernel, so that jobs can share it. It only saves time, so its faults are ignored.
func (e *Engine) cachePath(d compile.Dispatch) string {
	name := sha256.Sum256([]byte(e.device.Info().String() + d.Variants[0].Source))
	return filepath.Join(e.tilesDir, fmt.Sprintf("%x", name[:12]))
}

// settled is the variant that a dispatch takes with no timing, or −1 if it needs some.
func (e *Engine) settled(d compile.Dispatch) int {
	if e.tilesDir == "" || len(d.Variants) < 2 {
		return 0
	}
	known, err := os.ReadFile(e.cachePath(d))
	return slices.IndexFunc(d.Variants, func(v compile.Variant) bool { return err == nil && v.Detail == string(known) })
}

// tune finds a dispatch's fastest variant.
func (p *Plan) tune(ctx context.Context, d compile.Dispatch, bindings []device.Binding) (fastest int, err error) {
	e := p.engine
	if i := e.settled(d); i >= 0 {
		return i, nil
	}

	// The trials run on whatever is in memory, and must not write to arrays.
	bindings = slices.Clone(bindings)
	for i, b := range d.Bindings {
		if p.outlives(b) {
			spare, err := e.device.NewBuffer(b.Size)
			if err != nil {
				return 0, nil // with no memory to spare, the estimate stands
			}
			defer spare.Release()
			bindings[i].Region = spare.Whole()
		}
	}
	least := time.Duration(math.MaxInt64)
	for i, v := range d.Variants {
		elapsed, err := e.time(ctx, d, v, bindings)
		if err != nil {
			return 0, err
		}
		if elapsed < least {
			least, fastest = elapsed, i
		}
	}
	_ = disk.WriteBytes(e.cachePath(d), []byte(d.Variants[fastest].Detail))
	return fastest, nil
}

// time is the least of a few timings of a kernel, the first of which compiles it.
func (e *Engine) time(ctx context.Context, d compile.Dispatch, v compile.Variant, bindings []device.Binding) (time.Duration, error) {
	dispatch, err := e.prepare(d, v, bindings)
	if err != nil {
		return 0, err
	}
	defer dispatch.Release()
	e.memory.running.Lock()
	defer e.memory.running.Unlock()
	least := time.Duration(math.MaxInt64)
	for range 4 {
		elapsed, err := e.timeDispatch(ctx, dispatch, min(1+int(1/e.share(d)), 64))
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
