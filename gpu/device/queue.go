package device

import (
	"context"
	"errors"
	"time"

	"github.com/remeanflow/remeanflow/gpu/device/internal/wgpu"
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
		err := d.submit(func(e *wgpu.CommandEncoder) error { return encode(e, dispatches) })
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

func encode(e *wgpu.CommandEncoder, dispatches []*Dispatch) error {
	pass := e.BeginComputePass(nil)
	defer pass.Release() // must come before the encoder is finished
	for _, p := range dispatches {
		if p.group == nil {
			return errors.Join(errors.New("the dispatch has been released"), wgpu.End(pass))
		}
		pass.SetPipeline(p.pipeline.raw)
		pass.SetBindGroup(0, p.group, nil)
		pass.DispatchWorkgroups(uint32(p.grid.X), uint32(p.grid.Y), uint32(p.grid.Z))
	}
	return wgpu.End(pass)
}

// submit queues what record encodes. wgpu collects no garbage, so each object
// is released here.
func (d *Device) submit(record func(*wgpu.CommandEncoder) error) error {
	encoder, err := wgpu.CreateCommandEncoder(d.device, nil)
	if err != nil {
		return err
	}
	defer encoder.Release()
	if err := record(encoder); err != nil {
		return err
	}
	commands, err := wgpu.Finish(encoder, nil)
	if err != nil {
		return err
	}
	defer commands.Release()
	d.look()
	d.queue.Submit(commands)
	d.submitted++
	d.completed.CountWork(d.queue)
	d.unflushed = 0
	return nil
}

func (d *Device) drain(ctx context.Context) error {
	if d.unflushed > 0 { // writes travel with the next submission
		if err := d.submit(func(*wgpu.CommandEncoder) error { return nil }); err != nil {
			return err
		}
	}
	return d.wait(ctx, d.submitted)
}

func (d *Device) wait(ctx context.Context, f Fence) error {
	return d.poll(ctx, func() bool { return d.reached() >= f })
}

func (d *Device) reached() Fence {
	succeeded, failed := d.completed.Counts()
	return Fence(succeeded + failed)
}

// look runs wgpu's callbacks. If the queue is empty, it may have been since the last look.
func (d *Device) look() {
	d.device.Poll(false, nil)
	now := time.Now()
	if d.reached() == d.submitted {
		d.idle += now.Sub(d.lookedAt)
	}
	d.lookedAt = now
}

// Idle bounds from above the time for which the device has had nothing to do.
func (d *Device) Idle() (idle time.Duration) {
	_ = d.locked(func() error { // a closed device has no such time
		d.look()
		idle = d.idle
		return nil
	})
	return idle
}

// poll runs wgpu's callbacks until done reports true. It never blocks inside
// wgpu, whose own wait gives up after five seconds, takes the work for
// finished and frees memory that is still in use.
func (d *Device) poll(ctx context.Context, done func() bool) error {
	for start := time.Now(); !done(); {
		if d.look(); done() {
			break
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// Waking costs a software driver a core, so back off as the wait grows.
		// Meanwhile others may use the device.
		d.mu.Unlock()
		nap(min(max(time.Since(start)/4, 50*time.Microsecond), 2*time.Millisecond))
		if d.mu.Lock(); d.device == nil {
			return errClosed
		}
	}
	return nil
}
