package device

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// maxInFlight is how far the host may run ahead: enough to keep the device
// busy, and little enough that stopping is prompt and staging memory flat.
const maxInFlight = 6

// A Fence marks a point in the device's queue.
type Fence int64

// Submit queues dispatches to run in order, and returns a fence behind them.
// It blocks while the queue is full. Keep each submission well under a second:
// Metal, and drivers of GPUs with a display, kill long ones, sometimes silently.
func (d *Device) Submit(ctx context.Context, dispatches []*Dispatch) (fence Fence, err error) {
	err = d.locked(func() error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := d.wait(ctx, d.submitted-maxInFlight+1); err != nil {
			return err
		}
		launches, err := d.launches(dispatches)
		if err == nil {
			err = d.submit(func() error { return d.raw.Submit(launches) })
		}
		fence = d.submitted
		return err
	})
	return fence, err
}

// Wait blocks until the work before a fence is done.
func (d *Device) Wait(ctx context.Context, f Fence) error {
	return d.locked(func() error { return d.wait(ctx, f) })
}

// Drain blocks until all writes and submissions are done.
func (d *Device) Drain(ctx context.Context) error {
	return d.locked(func() error { return d.drain(ctx) })
}

// Time runs dispatches on an idle device, and returns how long they took: by the device's
// own clock if it has one, and otherwise by the host's, which includes submitting and waiting.
func (d *Device) Time(ctx context.Context, dispatches []*Dispatch) (elapsed time.Duration, err error) {
	err = d.locked(func() error {
		if err := d.drain(ctx); err != nil {
			return err
		}
		launches, err := d.launches(dispatches)
		if err != nil {
			return err
		}
		if d.limits.Timestamps {
			elapsed, err = d.timeByStamps(launches)
			return err
		}
		start := time.Now()
		if err := d.submit(func() error { return d.raw.Submit(launches) }); err != nil {
			return err
		}
		err = d.drain(ctx)
		elapsed = time.Since(start)
		return err
	})
	return elapsed, err
}

func (d *Device) timeByStamps(launches []binding.Launch) (time.Duration, error) {
	var reading binding.Reading
	var tick float64
	err := d.submit(func() (err error) {
		reading, tick, err = d.raw.Time(launches)
		return err
	})
	var stamps [16]byte
	if err == nil {
		err = d.take(reading, stamps[:])
	}
	ticks := binary.LittleEndian.Uint64(stamps[8:]) - binary.LittleEndian.Uint64(stamps[:8])
	return time.Duration(float64(ticks) * tick), err
}

func (d *Device) launches(dispatches []*Dispatch) ([]binding.Launch, error) {
	launches := make([]binding.Launch, len(dispatches))
	for i, p := range dispatches {
		if p.device != d || p.raw == nil {
			return nil, errors.New("the dispatch has been released, or belongs to another device")
		}
		launches[i] = p.raw
	}
	return launches, nil
}

// submit keeps the books around a call of the binding that makes one submission.
func (d *Device) submit(call func() error) error {
	if err := d.look(); err != nil {
		return err
	}
	if err := call(); err != nil {
		return err
	}
	d.submitted++
	d.unflushed = 0
	return nil
}

func (d *Device) drain(ctx context.Context) error {
	if d.unflushed > 0 { // writes travel with the next submission
		if err := d.submit(func() error { return d.raw.Submit(nil) }); err != nil {
			return err
		}
	}
	return d.wait(ctx, d.submitted)
}

func (d *Device) wait(ctx context.Context, f Fence) error {
	return d.poll(ctx, func() bool { return d.completed >= f })
}

// look sees how far the device has come. If the queue is empty, it may have been since the last look.
func (d *Device) look() error {
	completed, err := d.raw.Poll()
	if err != nil {
		return err
	}
	now := time.Now()
	if d.completed = Fence(completed); d.completed == d.submitted {
		d.idle += now.Sub(d.lookedAt)
	}
	d.lookedAt = now
	return nil
}

// Idle bounds from above the time for which the device has had nothing to do.
func (d *Device) Idle() (idle time.Duration) {
	_ = d.locked(func() error { // a closed or lost device has no such time
		err := d.look()
		idle = d.idle
		return err
	})
	return idle
}

// poll looks at the device until done reports true. It never blocks inside the binding, so
// that it can be cancelled.
func (d *Device) poll(ctx context.Context, done func() bool) error {
	for start := time.Now(); !done(); {
		if err := d.look(); err != nil || done() {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// Waking costs a software driver a core, so back off as the wait grows.
		// Meanwhile others may use the device.
		d.mu.Unlock()
		nap(min(max(time.Since(start)/4, 50*time.Microsecond), 2*time.Millisecond))
		if d.mu.Lock(); d.raw == nil {
			return errClosed
		}
	}
	return nil
}
