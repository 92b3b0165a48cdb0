package device

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// Read waits for all submitted work, then fills dst from a byte offset.
func (b *Buffer) Read(ctx context.Context, offset int, dst []byte) error {
	if err := b.device.locked(func() error { return b.device.check(Region{b, offset, len(dst)}) }); err != nil {
		return err
	}
	for chunk := range slices.Chunk(dst, transferBytes) {
		if err := b.device.Drain(ctx); err != nil { // unlike the wait below, this can be cancelled
			return err
		}
		r, err := b.StartRead(offset, len(chunk))
		if err != nil {
			return err
		}
		if err := r.Finish(chunk); err != nil {
			return err
		}
		offset += len(chunk)
	}
	return nil
}

// A Reading is a copy on its way to the host. It must be finished.
type Reading struct {
	device *Device
	raw    binding.Reading
}

// StartRead queues a copy of some bytes, as all earlier submissions leave them. Later
// submissions do not hold it up.
func (b *Buffer) StartRead(offset, size int) (*Reading, error) {
	d := b.device
	r, region := &Reading{device: d}, Region{b, offset, size}
	return r, d.locked(func() error {
		if err := d.check(region); err != nil {
			return err
		}
		return d.submit(func() (err error) {
			r.raw, err = d.raw.Read(region.raw())
			return err
		})
	})
}

// Finish waits for the copy, and fills dst, which must be of its size.
func (r *Reading) Finish(dst []byte) error {
	return r.device.locked(func() error { return r.device.take(r.raw, dst) })
}

// take cannot be cancelled, because wgpu holds on to a reading until its mapping ends.
func (d *Device) take(r binding.Reading, dst []byte) error {
	var done bool
	var failed error
	err := d.poll(context.Background(), func() bool {
		if !done && failed == nil {
			done, failed = r.Take(dst)
		}
		return done || failed != nil
	})
	if !errors.Is(err, errClosed) {
		r.Release()
	}
	return cmp.Or(err, failed)
}
