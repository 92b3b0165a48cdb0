package device

import (
	"context"
	"errors"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/device/internal/wgpu"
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
	device  *Device
	staging *wgpu.Buffer
	size    int
	mapped  wgpu.Counter
}

// StartRead queues a copy of some bytes, as all earlier submissions leave them. Later
// submissions do not hold it up.
func (b *Buffer) StartRead(offset, size int) (*Reading, error) {
	d := b.device
	r := &Reading{device: d, size: size}
	return r, d.locked(func() (err error) {
		if err := d.check(Region{b, offset, size}); err != nil {
			return err
		}
		r.staging, err = wgpu.CreateBuffer(d.device, &wgpu.BufferDescriptor{Size: uint64(size), Usage: wgpu.ForReading})
		if err != nil {
			return err
		}
		err = d.submit(func(e *wgpu.CommandEncoder) error {
			return wgpu.CopyBufferToBuffer(e, b.raw, uint64(offset), r.staging, 0, uint64(size))
		})
		if err != nil {
			r.staging.Release()
			return err
		}
		r.mapped = wgpu.NewCounter()
		r.mapped.CountMap(r.staging, size)
		return nil
	})
}

// Finish waits for the copy, and fills dst. It cannot be cancelled, because wgpu holds
// the counter until the mapping ends.
func (r *Reading) Finish(dst []byte) error {
	return r.device.locked(func() error {
		var succeeded, failed int64
		err := r.device.poll(context.Background(), func() bool {
			succeeded, failed = r.mapped.Counts()
			return succeeded+failed > 0
		})
		if err != nil {
			return err
		}
		defer r.staging.Release()
		defer r.mapped.Free()
		if failed > 0 { // GetMappedRange would abort
			return errors.New("the device failed to map a buffer for reading")
		}
		copy(dst, r.staging.GetMappedRange(0, uint(r.size)))
		return wgpu.Unmap(r.staging)
	})
}
