package tensorfile

import (
	"fmt"
	"io"

	"github.com/nlpodyssey/safetensors"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// A Tensor is something to write. Its data is fetched only when its turn comes.
type Tensor struct {
	DType DType
	Shape []int
	Data  func() ([]byte, error)
}

// Floats is a float32 tensor whose data comes from fetch.
func Floats(shape []int, fetch func() ([]float32, error)) Tensor {
	return Tensor{F32, shape, func() ([]byte, error) {
		data, err := fetch()
		return Bytes(data), err
	}}
}

// Raw is a tensor whose data is at hand.
func Raw(dtype DType, shape []int, data []byte) Tensor {
	return Tensor{dtype, shape, func() ([]byte, error) { return data, nil }}
}

// Write writes a file atomically. Equal contents give equal bytes.
func Write(path string, tensors map[string]Tensor, metadata map[string]string) error {
	var failed error
	views := make(map[string]view, len(tensors))
	for name, t := range tensors {
		views[name] = view{name, t, &failed}
	}
	return disk.Write(path, func(w io.Writer) error {
		if err := safetensors.SerializeToWriter(views, metadata, w); err != nil {
			return err
		}
		return failed
	})
}

// view adapts a Tensor to the library, whose interface has no place for errors.
type view struct {
	name   string
	tensor Tensor
	failed *error
}

func (v view) DType() DType { return v.tensor.DType }

func (v view) Shape() []uint64 {
	shape := make([]uint64, len(v.tensor.Shape))
	for i, n := range v.tensor.Shape {
		shape[i] = uint64(n)
	}
	return shape
}

func (v view) DataLen() uint64 {
	size := v.tensor.DType.Size()
	for _, n := range v.Shape() {
		size *= n
	}
	return size
}

func (v view) Data() (data []byte) {
	if *v.failed != nil {
		return nil
	}
	if data, *v.failed = v.tensor.Data(); *v.failed == nil && uint64(len(data)) != v.DataLen() {
		*v.failed = fmt.Errorf("%s has %d bytes, and its shape needs %d", v.name, len(data), v.DataLen())
	}
	return data
}
