package train

import (
	"cmp"
	"context"
	"math"

	"github.com/remeanflow/remeanflow/gpu"
)

// Metrics describe the steps since they were last taken. Skipped steps are left
// out of the means.
type Metrics struct {
	Step int     `json:"step"`
	Loss float64 `json:"loss"`
	// The loss goes flat early, while the plain mean squared errors of the rows
	// with r = t and with r < t still show progress.
	InstantError  float64 `json:"error_instant,omitempty"`
	IntervalError float64 `json:"error_interval,omitempty"`
	GradientNorm  float64 `json:"gradient_norm"`
	Rate          float64 `json:"rate"`
	// Skipped counts the steps of the whole run whose loss or gradient was not finite.
	Skipped int `json:"skipped"`
	// LossScale is that of half precision. Each time that it proves too large, a step is skipped.
	LossScale float32 `json:"loss_scale,omitempty"`

	streak int // steps skipped since the last one applied
}

// measure is a micro-batch's share of the step's loss and of its two mean
// errors, as [3].
func (t *Trainer) measure(loss, squared *gpu.Tensor, part microBatch) *gpu.Tensor {
	s := t.settings
	intervals := s.divide(0, s.Batch, s.Batch)[0].intervals
	shares := make([]float32, 0, 3*len(part.places))
	for row := range part.places {
		if row < part.intervals {
			shares = append(shares, 0, 0, 1/float32(intervals))
		} else {
			shares = append(shares, 0, 1/float32(s.Batch-intervals), 0)
		}
	}
	errs := squared.Mul(loss.Graph().Table(shares).Reshape(-1, 3))
	return errs.Add(loss.Pad(1, 0, 3)).Sum(0).Reshape(3)
}

// Metrics waits for the device, and starts a new window.
func (t *Trainer) Metrics(ctx context.Context) (Metrics, error) {
	totals, totalsErr := t.totals.Download(ctx)
	counts, countsErr := t.adam.Counts.DownloadWords(ctx)
	scale, scaleErr := t.lossScale(ctx)
	if err := cmp.Or(totalsErr, countsErr, scaleErr); err != nil {
		return Metrics{}, err
	}
	// A sum can overflow even though each step was finite.
	mean := func(i int) float64 { return float64(min(totals[i], math.MaxFloat32) / max(totals[4], 1)) }
	return Metrics{
		Step: t.step, Rate: t.settings.rate(t.step - 1),
		Loss: mean(0), InstantError: mean(1), IntervalError: mean(2), GradientNorm: mean(3),
		Skipped: int(counts[1]), LossScale: scale, streak: int(counts[2]),
	}, t.totals.Upload(make([]float32, len(totals)))
}

// Signs of a lasting divergence. Data has about unit variance, so a network that
// outputs nothing at all has an error near 1.
const (
	maxStreak = 20
	maxError  = 1e6
)

// diverged needs both signs: layer norms can keep a ruined network finite. The
// error of rows with r < t spikes in healthy runs, so it counts only if it is all
// that there is.
func (m Metrics) diverged() bool {
	return m.streak >= maxStreak || cmp.Or(m.InstantError, m.IntervalError) > maxError
}

// healthy tries the present weights on coming rows, without updating them. Past
// losses cannot tell whether the last update was the one that ruined them. A few
// batches are tried, in case the fault is in the data.
func (t *Trainer) healthy(ctx context.Context) (bool, error) {
	var unreadable error
	for ahead := range 4 {
		if unreadable = t.load(t.parts[0], t.step+ahead); unreadable != nil {
			continue
		}
		if err := t.parts[0].plan.Run(ctx); err != nil {
			return false, err
		}
		m, err := t.measures.Download(ctx)
		if err != nil {
			return false, err
		}
		if m[0] <= math.MaxFloat32 && cmp.Or(m[1], m[2]) <= maxError {
			return true, nil
		}
	}
	return false, unreadable
}
