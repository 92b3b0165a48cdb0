package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/internal/settings"
)

// A Precision is that of a graph's matrix products. The zero value means [Single].
type Precision string

const (
	// Single is float32 throughout.
	Single Precision = "f32"
	// Half multiplies in float16, and stores in float16 the products' operands, their
	// results and what follows from those. Sums, weights' gradients, arrays and all other
	// arithmetic stay float32. What overflows becomes a NaN.
	Half Precision = "f16"
	// Auto is whichever [Engine.Settle] finds to be better.
	Auto Precision = "auto"
)

// Check reports a precision that does not exist.
func (p Precision) Check() error {
	return settings.OneOf("precision", cmp.Or(p, Single), Auto, Single, Half)
}

// In returns an engine on the same device whose graphs have another precision, which
// must be settled. In [Half] it keeps any tensor cores that it was [Engine.Using].
func (e *Engine) In(p Precision) *Engine {
	other := *e
	other.half, other.tensorCores = p == Half, e.tensorCores && p == Half
	return &other
}

// Precision is that of this engine's graphs.
func (e *Engine) Precision() Precision {
	if e.half {
		return Half
	}
	return Single
}

// Offers reports why the engine cannot work in a precision.
func (e *Engine) Offers(p Precision) error {
	switch {
	case p != Half || e.target.Half:
		return p.Check()
	case e.Offline():
		return errors.New("the target has no f16")
	case device.BuiltWithHalf:
		return fmt.Errorf("this build has f16, but %s does not; use the precision f32", e.device.Info().Name)
	default:
		return errors.New("this build has no f16; the one from make server-f16 has, as has any with the tag wgpunext")
	}
}

// A Trial does some work on a probe batch, and returns its results and the time that it
// takes once everything is compiled.
type Trial func(ctx context.Context, e *Engine) (results []float32, elapsed time.Duration, err error)

const (
	// leastGain keeps timing's noise from deciding between equals.
	leastGain = 1.1
	// mostHalfError is the root mean square error that f16 may have, as a share of the results'.
	mostHalfError = 1e-2
)

// Settle turns a precision into [Single] or [Half]. For [Auto] that is Half if the trial is
// faster that way and agrees with Single. Where it ran the trial, it says why.
func (e *Engine) Settle(ctx context.Context, p Precision, trial Trial) (_ Precision, why string, err error) {
	if p != Auto {
		return cmp.Or(p, Single), "", e.Offers(p)
	}
	if !e.target.Half {
		return Single, "", nil
	}
	want, slow, err := trial(ctx, e.In(Single))
	if err != nil {
		return "", "", err
	}
	got, fast, err := trial(ctx, e.In(Half))
	if err != nil {
		return "", "", err
	}
	var missed, size float64
	for i, w := range want {
		missed, size = missed+math.Pow(float64(got[i]-w), 2), size+math.Pow(float64(w), 2)
	}
	gain, miss := slow.Seconds()/fast.Seconds(), math.Sqrt(missed/max(size, math.SmallestNonzeroFloat64))
	if p = Single; gain >= leastGain && miss <= mostHalfError {
		p = Half
	}
	return p, fmt.Sprintf("precision %s: on a probe batch, %s ran at %.2f times the speed of f32, with a relative error of %.1e",
		p, e.In(Half).Arithmetic().Label(), gain, miss), nil
}

// Resume is the precision to ask for when work that was begun in one goes on. [Auto] keeps
// that one if the engine can. Any change comes with a note.
func (e *Engine) Resume(asked, begun Precision) (p Precision, note string) {
	if p = cmp.Or(asked, Single); p == Auto && begun != "" {
		if p = begun; e.Offers(p) != nil {
			p = Single
		}
	}
	if begun != "" && p != begun {
		note = fmt.Sprintf("the work was in %s, and goes on in %s", begun, p)
	}
	return p, note
}

// Time is the least of a few timings of some plans, each run once in turn.
func (e *Engine) Time(ctx context.Context, plans ...*Plan) (time.Duration, error) {
	least := time.Duration(math.MaxInt64)
	for round, begun := 0, time.Now(); round < 2 || round < 20 && time.Since(begun) < time.Second; round++ {
		start := time.Now()
		for _, p := range plans {
			if err := p.Run(ctx); err != nil {
				return 0, err
			}
		}
		if err := e.Wait(ctx); err != nil {
			return 0, err
		}
		least = min(least, time.Since(start))
	}
	return least, nil
}
