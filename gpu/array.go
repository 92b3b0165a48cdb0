package gpu

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/shaders"
)

// An elem is the storage type of a tensor.
type elem = shaders.Elem

// The storage types.
const (
	f32 = shaders.F32
	u32 = shaders.U32
	f16 = shaders.F16 // only inside graphs; see Half
)

// An Array is row-major device memory that outlives a run of a plan: an input,
// an output or a parameter. Transfers keep their order with plans' runs.
type Array struct {
	data   ir.Array
	engine *Engine
	err    error // why it could not be allocated
}

// Shape is the array's shape.
func (a *Array) Shape() Shape { return a.data.Shape }

// Upload replaces the contents of a float32 array.
func (a *Array) Upload(data []float32) error { return upload(a, f32, data) }

// UploadWords replaces the contents of a uint32 array.
func (a *Array) UploadWords(data []uint32) error { return upload(a, u32, data) }

// Download waits for the device, and returns the contents of a float32 array.
func (a *Array) Download(ctx context.Context) ([]float32, error) {
	return download[float32](ctx, a, f32)
}

// DownloadWords is like [Array.Download] for uint32.
func (a *Array) DownloadWords(ctx context.Context) ([]uint32, error) {
	return download[uint32](ctx, a, u32)
}

func upload[T float32 | uint32](a *Array, dtype elem, data []T) error {
	if err := a.holds(dtype); err != nil {
		return err
	}
	if len(data) != a.data.Shape.Len() {
		return fmt.Errorf("upload of %d elements to the array %v", len(data), &a.data)
	}
	if a.engine.Offline() {
		return nil
	}
	buffer, err := a.buffer(dtype)
	if err != nil {
		return err
	}
	return buffer.Write(a.data.Offset, bytesOf(data))
}

func download[T float32 | uint32](ctx context.Context, a *Array, dtype elem) ([]T, error) {
	buffer, err := a.buffer(dtype)
	if err != nil {
		return nil, err
	}
	data := make([]T, a.data.Shape.Len())
	return data, buffer.Read(ctx, a.data.Offset, bytesOf(data))
}

// buffer is the device's buffer that the array is in, if it is of that type.
func (a *Array) buffer(dtype elem) (*device.Buffer, error) {
	if err := a.holds(dtype); err != nil {
		return nil, err
	}
	return a.engine.backing(a.data.Buffer)
}

func (a *Array) holds(dtype elem) error {
	if a.err == nil && a.data.Elem != dtype {
		return fmt.Errorf("the array %v holds %s, not %s", &a.data, a.data.Elem, dtype)
	}
	return a.err
}

func bytesOf[T float32 | uint32](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), 4*len(data))
}
