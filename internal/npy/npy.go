// Package npy reads and writes NumPy's array files as streams. The Go libraries
// for the format need a whole array in memory, and write at most two axes.
package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

const magic = "\x93NUMPY"

// A Type is NumPy's code for an element type.
type Type string

// The types that are written here.
const (
	Float32 Type = "<f4"
	Int64   Type = "<i8"
	Uint8   Type = "|u1"
)

// ErrForeign means that a file does not start as an array file does.
var ErrForeign = errors.New("it is not a NumPy .npy file")

// WriteHeader starts an array. Its elements follow, row-major.
func WriteHeader(w io.Writer, t Type, shape ...int) error {
	var sizes strings.Builder
	for _, n := range shape {
		fmt.Fprintf(&sizes, "%d, ", n)
	}
	dict := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", t, sizes.String())
	dict += strings.Repeat(" ", 63-(len(magic)+4+len(dict))%64) + "\n"
	_, err := w.Write(append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(dict))), dict...))
	return err
}

// An Array is an array file of real numbers, of any width and in either order.
type Array struct {
	Type  Type
	Shape []int

	data        *io.SectionReader
	size        int
	decode      func([]byte) float64
	columnMajor bool
}

var (
	descrPattern = regexp.MustCompile(`'descr':\s*'([^']*)'`)
	shapePattern = regexp.MustCompile(`'shape':\s*\(([\d\s,]*)\)`)
	orderPattern = regexp.MustCompile(`'fortran_order':\s*True`)
)

// Open reads an array's header, and checks that all its data is there.
func Open(r io.ReaderAt, size int64) (*Array, error) {
	var start [12]byte
	if _, err := r.ReadAt(start[:], 0); err != nil || string(start[:6]) != magic {
		return nil, ErrForeign
	}
	offset, length := int64(10), int64(binary.LittleEndian.Uint16(start[8:]))
	if start[6] > 1 {
		offset, length = 12, int64(binary.LittleEndian.Uint32(start[8:]))
	}
	header := make([]byte, min(length, 1<<16))
	if _, err := r.ReadAt(header, offset); err != nil {
		return nil, errors.New("the file is truncated inside its header")
	}
	descr, shape := descrPattern.FindSubmatch(header), shapePattern.FindSubmatch(header)
	if descr == nil || shape == nil {
		return nil, errors.New("its header does not describe a plain array")
	}
	a := &Array{Type: Type(descr[1]), columnMajor: orderPattern.Match(header)}
	if a.size, a.decode = decoder(a.Type); a.decode == nil {
		return nil, fmt.Errorf("its elements are of type %q, not little-endian numbers", a.Type)
	}
	needed := float64(a.size)
	for field := range strings.FieldsSeq(strings.ReplaceAll(string(shape[1]), ",", " ")) {
		n, err := strconv.ParseInt(field, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("it declares an axis of size %s", field)
		}
		a.Shape, needed = append(a.Shape, int(n)), needed*float64(n)
	}
	if offset += length; !(float64(offset)+needed <= float64(size)) {
		return nil, fmt.Errorf("the file is truncated: it has %d of %.0f bytes", size, float64(offset)+needed)
	}
	a.data = io.NewSectionReader(r, offset, int64(needed))
	return a, nil
}

func decoder(t Type) (size int, decode func([]byte) float64) {
	le := binary.LittleEndian
	switch t {
	case "<f2":
		return 2, func(b []byte) float64 { return float64(float16.Frombits(le.Uint16(b)).Float32()) }
	case Float32:
		return 4, func(b []byte) float64 { return float64(math.Float32frombits(le.Uint32(b))) }
	case "<f8":
		return 8, func(b []byte) float64 { return math.Float64frombits(le.Uint64(b)) }
	case Uint8:
		return 1, func(b []byte) float64 { return float64(b[0]) }
	case "|i1":
		return 1, func(b []byte) float64 { return float64(int8(b[0])) }
	case "<u2":
		return 2, func(b []byte) float64 { return float64(le.Uint16(b)) }
	case "<i2":
		return 2, func(b []byte) float64 { return float64(int16(le.Uint16(b))) }
	case "<u4":
		return 4, func(b []byte) float64 { return float64(le.Uint32(b)) }
	case "<i4":
		return 4, func(b []byte) float64 { return float64(int32(le.Uint32(b))) }
	case "<u8":
		return 8, func(b []byte) float64 { return float64(le.Uint64(b)) }
	case Int64:
		return 8, func(b []byte) float64 { return float64(int64(le.Uint64(b))) }
	}
	return 0, nil
}

// Rows returns count entries of the first axis from first on, row-major.
func (a *Array) Rows(first, count int) ([]float32, error) {
	if len(a.Shape) == 0 || first < 0 || count < 1 || count > a.Shape[0]-first {
		return nil, fmt.Errorf("an array of shape %v has no rows %d to %d", a.Shape, first, first+count)
	}
	width := int(a.data.Size()) / a.size / a.Shape[0]
	out := make([]float32, count*width)
	if !a.columnMajor {
		return out, a.read(out, 1, first*width, len(out))
	}
	// Each position within a row is then a run along the first axis.
	for run := range width {
		position, rest := 0, run
		for _, n := range a.Shape[1:] {
			position, rest = position*n+rest%n, rest/n
		}
		if err := a.read(out[position:], width, run*a.Shape[0]+first, count); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (a *Array) read(out []float32, stride, first, count int) error {
	raw := make([]byte, count*a.size)
	if _, err := io.ReadFull(io.NewSectionReader(a.data, int64(first*a.size), int64(len(raw))), raw); err != nil {
		return err
	}
	for i := range count {
		out[i*stride] = float32(a.decode(raw[i*a.size:]))
	}
	return nil
}
