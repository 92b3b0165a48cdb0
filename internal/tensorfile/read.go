// Package tensorfile reads and writes safetensors files one tensor at a time, so
// that a model is never in host memory whole.
package tensorfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"unsafe"

	"github.com/nlpodyssey/safetensors"
	"github.com/x448/float16"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// DType is a tensor's element type.
type DType = safetensors.DType

// The element types that [Decode] converts.
const (
	F64  = safetensors.F64
	F32  = safetensors.F32
	F16  = safetensors.F16
	BF16 = safetensors.BF16
	I64  = safetensors.I64
	I32  = safetensors.I32
	U8   = safetensors.U8
)

const maxHeader = 32 << 20

// ErrForeign means that a file does not even start as safetensors does.
var ErrForeign = errors.New("it is not a safetensors file")

// A File is an open safetensors file whose tensors all lie inside it.
type File struct {
	Metadata map[string]string
	Tensors  map[string]Entry
	file     *os.File
}

// An Entry is one tensor of a file.
type Entry struct {
	DType DType
	Shape []int
	Bytes *io.SectionReader
}

// Open reads and checks a file's header.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, disk.Describe("read", path, err)
	}
	f := &File{file: file, Tensors: map[string]Entry{}}
	if err := f.readHeader(); err != nil {
		f.Close()
		return nil, disk.Describe("read", path, err)
	}
	return f, nil
}

// Close closes the file.
func (f *File) Close() { _ = f.file.Close() }

func (f *File) readHeader() error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return errors.New("the file is empty")
	}
	var start [9]byte
	if _, err := io.ReadFull(f.file, start[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrForeign
	} else if err != nil {
		return err
	}
	length := binary.LittleEndian.Uint64(start[:])
	if length > maxHeader || start[8] != '{' {
		return ErrForeign
	}
	header := make([]byte, length)
	if _, err := f.file.ReadAt(header, 8); err != nil {
		return errors.New("the file is truncated inside its header")
	}
	var parsed safetensors.Metadata
	if err := json.Unmarshal(header, &parsed); err != nil {
		return fmt.Errorf("its safetensors header is damaged: %w", err)
	}

	f.Metadata = parsed.Metadata()
	base, needed := int64(8+length), int64(0)
	for name, t := range parsed.Tensors() {
		size, shape := float64(t.DType.Size()), make([]int, len(t.Shape))
		for i, n := range t.Shape {
			if n > math.MaxInt32 {
				return fmt.Errorf("its header is damaged: %q has an axis of size %d", name, n)
			}
			size, shape[i] = size*float64(n), int(n)
		}
		begin, end := t.DataOffsets[0], t.DataOffsets[1]
		if begin > end || end > 1<<52 || float64(end-begin) != size {
			return fmt.Errorf("its header is damaged: the offsets of %q do not match its shape", name)
		}
		needed = max(needed, base+int64(end))
		f.Tensors[name] = Entry{t.DType, shape, io.NewSectionReader(f.file, base+int64(begin), int64(end-begin))}
	}
	if needed > info.Size() {
		return fmt.Errorf("the file is truncated: it has %d of %d bytes", info.Size(), needed)
	}
	return nil
}

// Floats reads a whole tensor as float32.
func (f *File) Floats(name string) ([]float32, error) {
	e, ok := f.Tensors[name]
	if !ok {
		return nil, fmt.Errorf("read %s: it has no tensor %s", f.file.Name(), name)
	}
	out := make([]float32, e.Bytes.Size()/int64(e.DType.Size()))
	if err := e.Read(out, 0); err != nil {
		return nil, disk.Describe("read "+name+" from", f.file.Name(), err)
	}
	return out, nil
}

// Read fills out with the tensor's elements from the given one on.
func (e Entry) Read(out []float32, first int) error {
	size := int(e.DType.Size())
	raw := Bytes(out)
	if e.DType != F32 {
		raw = make([]byte, size*len(out))
	}
	if count := int(e.Bytes.Size()) / size; first < 0 || first > count-len(out) {
		return fmt.Errorf("a tensor of %d elements has no elements %d to %d", count, first, first+len(out))
	}
	if n, err := e.Bytes.ReadAt(raw, int64(first*size)); n < len(raw) {
		return err
	}
	return Decode(out, raw, e.DType)
}

// Decode converts little-endian elements to float32.
func Decode(out []float32, raw []byte, dtype DType) error {
	le := binary.LittleEndian
	switch dtype {
	case F32:
		copy(Bytes(out), raw)
	case F16:
		for i := range out {
			out[i] = float16.Frombits(le.Uint16(raw[2*i:])).Float32()
		}
	case BF16: // the upper half of a float32
		for i := range out {
			out[i] = math.Float32frombits(uint32(le.Uint16(raw[2*i:])) << 16)
		}
	case F64:
		for i := range out {
			out[i] = float32(math.Float64frombits(le.Uint64(raw[8*i:])))
		}
	case U8:
		for i := range out {
			out[i] = float32(raw[i])
		}
	case I32:
		for i := range out {
			out[i] = float32(int32(le.Uint32(raw[4*i:])))
		}
	case I64:
		for i := range out {
			out[i] = float32(int64(le.Uint64(raw[8*i:])))
		}
	default:
		return fmt.Errorf("tensors of type %s are not supported", dtype)
	}
	return nil
}

// Bytes is the memory of a slice. Every system that WebGPU runs on is little-endian.
func Bytes[T float32 | float64 | float16.Float16 | int64](data []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(zero)))
}

// AppendHalves appends values as float16.
func AppendHalves(to []byte, values []float32) []byte {
	halves := make([]float16.Float16, len(values))
	for i, v := range values {
		halves[i] = float16.Fromfloat32(v)
	}
	return append(to, Bytes(halves)...)
}
