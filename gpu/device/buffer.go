package device

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

const (
	// transferBytes is the most that one copy moves, which bounds staging memory.
	transferBytes = 32 << 20
	// flushBytes bounds the copies that wgpu keeps of written data until the
	// next submission ends.
	flushBytes = 256 << 20
)

// A Buffer is device memory. It starts as zeros.
type Buffer struct {
	device *Device
	raw    binding.Buffer // nil once released
	size   int
}

// A Region is a range of bytes in a buffer.
type Region struct {
	Buffer       *Buffer
	Offset, Size int
}

// Footprint is the memory that a buffer of this size counts as taking. The portable binding
// rounds those under 32 MiB up to a power of two; the other packs them into blocks, with gaps.
func Footprint(size int) int {
	if size >= 32<<20 {
		return size
	}
	return 1 << bits.Len(uint(size-1))
}

// NewBuffer allocates size bytes, a positive multiple of 4.
func (d *Device) NewBuffer(size int) (*Buffer, error) {
	if size <= 0 || size%4 != 0 || size > d.limits.BindingBytes {
		return nil, fmt.Errorf("a buffer of %d bytes: want a multiple of 4 up to %d", size, d.limits.BindingBytes)
	}
	b := &Buffer{device: d, size: size}
	err := d.locked(func() (err error) {
		if Footprint(size) > d.budget-d.allocated {
			return ErrOutOfMemory
		}
		b.raw, err = d.raw.NewBuffer(size)
		if err == nil {
			d.allocated += Footprint(size)
			d.peak = max(d.peak, d.allocated)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Allocated is the footprint of all live buffers, in bytes.
func (d *Device) Allocated() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.allocated
}

// ResetPeak returns the most that has been allocated since it was last called.
func (d *Device) ResetPeak() (bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	bytes, d.peak = d.peak, d.allocated
	return bytes
}

// Size is the buffer's length in bytes.
func (b *Buffer) Size() int { return b.size }

// Whole is the region that covers the buffer.
func (b *Buffer) Whole() Region { return Region{Buffer: b, Size: b.size} }

// Release frees the buffer once no dispatch uses it. It is never destroyed
// outright: submitting work on a destroyed buffer aborts the process.
func (b *Buffer) Release() {
	b.device.mu.Lock()
	defer b.device.mu.Unlock()
	if b.raw != nil {
		b.raw.Release()
		b.raw = nil
		b.device.allocated -= Footprint(b.size)
	}
}

func (r Region) raw() binding.Range {
	return binding.Range{Buffer: r.Buffer.raw, Offset: r.Offset, Size: r.Size}
}

// check guards every use of a region, because wgpu aborts on some bad ones.
func (d *Device) check(r Region) error {
	switch {
	case r.Buffer.device != d:
		return errors.New("the buffer belongs to another device")
	case r.Buffer.raw == nil:
		return errors.New("the buffer has been released")
	case r.Offset < 0 || r.Size < 0 || r.Offset+r.Size > r.Buffer.size || (r.Offset|r.Size)%4 != 0:
		return fmt.Errorf("bytes %d to %d are not whole words of a %d-byte buffer", r.Offset, r.Offset+r.Size, r.Buffer.size)
	}
	return nil
}

// Write copies data into the buffer at a byte offset. It takes effect after
// all earlier submissions and before all later ones.
func (b *Buffer) Write(offset int, data []byte) error {
	d := b.device
	return d.locked(func() error {
		if err := d.check(Region{b, offset, len(data)}); err != nil {
			return err
		}
		for chunk := range slices.Chunk(data, transferBytes) {
			if err := d.raw.Write(b.raw, offset, chunk); err != nil {
				return err
			}
			offset += len(chunk)
			if d.unflushed += len(chunk); d.unflushed >= flushBytes {
				if err := d.drain(context.Background()); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
