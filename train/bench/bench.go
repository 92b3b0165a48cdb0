// Package bench measures kernels and whole workloads on a device.
//
// Each workload takes turns with a yardstick: a large matrix product, or for one that
// only moves memory a large copy. Its share of the peak is the median of the ratios
// within each turn, so it holds even on a machine whose speed wanders.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/model"
)

// Options say what to measure.
type Options struct {
	// Full takes the published sizes of the networks, not small ones.
	Full bool
	// Model, if set, is measured in their place.
	Model *model.Model
	// Batch defaults to 16 at full size, or 4 on a software driver, and to 128 otherwise.
	Batch int
	// Profile times each kernel of each workload.
	Profile bool
	// Arithmetic narrows the cases to those that agree with it. Its zero value takes all.
	gpu.Arithmetic
}

// A Result is one workload's speed.
type Result struct {
	Group string `json:"group"`
	Name  string `json:"name"`
	gpu.Arithmetic
	Batch   int     `json:"batch,omitempty"`
	Seconds float64 `json:"seconds"`
	// GFLOPs is the rate of the mathematics as it is stated, whatever algorithm runs it.
	GFLOPs float64 `json:"gflops,omitempty"`
	GBs    float64 `json:"gbs,omitempty"`
	// Share is that rate over the yardstick's, which is always in f32.
	Share float64 `json:"share"`
	// Busy is the least share of the time for which the device had work.
	Busy float64 `json:"busy"`
	// Memory is the peak on the device, and Activations its temporaries, in bytes.
	Memory      int `json:"memory"`
	Activations int `json:"activations"`

	Kernels []Kernel `json:"kernels,omitempty"` // the slowest first
}

// A Case is one workload.
type Case struct {
	Group, Name string
	gpu.Arithmetic
	prepare func(context.Context, *gpu.Engine) (workload, error)
}

// A workload is something to time, whose answer has been checked. From an offline engine it
// has only its batch and its plans.
type workload struct {
	batch        int
	flops, bytes float64
	plans        []*gpu.Plan
	// time runs it some times, and waits for the device. It restarts the clock once any
	// preparing is done.
	time  func(ctx context.Context, repeats int, restart func()) error
	close func()
}

// repeating times work that is submitted without waiting.
func repeating(e *gpu.Engine, run func(context.Context) error) func(context.Context, int, func()) error {
	return func(ctx context.Context, repeats int, _ func()) error {
		for range repeats {
			if err := run(ctx); err != nil {
				return err
			}
		}
		return e.Wait(ctx)
	}
}

// A Bench measures workloads on a device.
type Bench struct {
	Options
	engine     *gpu.Engine
	peak, copy workload // the yardsticks, once anything has run
}

// New allocates nothing yet. Close the bench after use.
func New(e *gpu.Engine, o Options) *Bench {
	b, batch := &Bench{Options: o, engine: e}, 16
	if !o.Full {
		batch = 128
	} else if b.software() {
		batch = 4
	}
	b.Batch = cmp.Or(o.Batch, batch)
	return b
}

func (b *Bench) software() bool { return b.engine.Schedule() == gpu.Direct }

func (b *Bench) prepareYardsticks(ctx context.Context) (err error) {
	side, values := 4096, 1<<25
	if b.software() {
		side, values = 1024, 1<<23
	}
	if b.peak.close == nil {
		b.peak, err = (product{m: side, k: side, n: side}).prepare(ctx, b.engine)
	}
	if b.copy.close == nil && err == nil {
		b.copy, err = copying(ctx, b.engine, values)
	}
	return err
}

// Close frees the yardsticks.
func (b *Bench) Close() {
	for _, w := range []workload{b.peak, b.copy} {
		if w.close != nil {
			w.close()
		}
	}
}

// A recipe is a workload before its arithmetic is known.
type recipe struct {
	group, name string
	lowest      gpu.Precision // that it can use
	prepare     func(context.Context, *gpu.Engine) (workload, error)
}

// Cases lists each workload in each arithmetic that it and the device can use.
func (b *Bench) Cases() (cases []Case) {
	for _, r := range append(b.kernelCases(), b.networkCases()...) {
		for _, a := range b.engine.Arithmetics(b.Arithmetic) {
			if a.Precision == gpu.Single || r.lowest == gpu.Half {
				cases = append(cases, Case{r.group, r.name, a, r.prepare})
			}
		}
	}
	return cases
}

func (c Case) String() string { return fmt.Sprint(c.Group, " ", c.Name, " ", c.Label()) }

const (
	maxRounds = 15
	turn      = 0.08            // seconds
	patience  = 3 * time.Second // no round starts after it, or before the third after ten times that
)

// Run checks a workload's answer, and times it.
func (b *Bench) Run(ctx context.Context, c Case) (r Result, err error) {
	if err := b.prepareYardsticks(ctx); err != nil {
		return r, err
	}
	d := b.engine.Device()
	before := d.Allocated()
	w, err := c.prepare(ctx, b.engine.Using(c.Arithmetic))
	if err != nil {
		return r, fmt.Errorf("%v: %w", c, err)
	}
	defer w.close()
	r = Result{Group: c.Group, Name: c.Name, Arithmetic: c.Arithmetic, Batch: w.batch}
	d.ResetPeak()

	yardstick, work := b.peak, w.flops/b.peak.flops
	if w.flops == 0 {
		yardstick, work = b.copy, w.bytes/b.copy.bytes
	}
	own, other := turns{workload: w, device: d}, turns{workload: yardstick, device: d}
	var shares []float64
	// The first turn absorbs what preparing left the device to tidy up.
	if err := cmp.Or(other.take(ctx, turn), other.take(ctx, 4*turn)); err != nil {
		return r, err
	}
	for start := time.Now(); len(shares) < maxRounds && (time.Since(start) < patience || len(shares) < 3 && time.Since(start) < 10*patience); {
		i := len(shares)
		if err := cmp.Or(own.take(ctx, turn), other.take(ctx, max(turn, own.seconds[i]/20))); err != nil {
			return r, err
		}
		shares = append(shares, work*(other.seconds[i+1]+other.seconds[i+2])/2/own.seconds[i])
	}
	r.Seconds, r.Share, r.Memory = median(own.seconds), median(shares), d.ResetPeak()-before
	r.GFLOPs, r.GBs, r.Busy = w.flops/r.Seconds/1e9, w.bytes/r.Seconds/1e9, median(own.busy)
	for _, plan := range w.plans {
		r.Activations = max(r.Activations, plan.ScratchBytes())
	}
	if b.Profile {
		r.Kernels, err = profile(ctx, w.plans, r.Seconds)
	}
	return r, err
}

// turns are a workload's times so far.
type turns struct {
	workload
	device        *device.Device
	seconds, busy []float64
}

// take runs the workload once, or if its time is known for about so many seconds.
func (t *turns) take(ctx context.Context, seconds float64) error {
	repeats := 1
	if n := len(t.seconds); n > 0 {
		repeats += int(seconds / t.seconds[n-1])
	}
	idle, start := t.device.Idle(), time.Now()
	err := t.time(ctx, repeats, func() { idle, start = t.device.Idle(), time.Now() })
	elapsed := max(time.Since(start), 1).Seconds()
	t.seconds, t.busy = append(t.seconds, elapsed/float64(repeats)), append(t.busy, max(1-(t.device.Idle()-idle).Seconds()/elapsed, 0))
	return err
}

func median(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }
