package pickle

import (
	"fmt"
	"io"

	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

var numpyTypes = map[string]tensorfile.DType{
	"f2": tensorfile.F16, "f4": tensorfile.F32, "f8": tensorfile.F64,
	"u1": tensorfile.U8, "i4": tensorfile.I32, "i8": tensorfile.I64,
}

type numpyType struct {
	object
	code      string
	bigEndian bool
}

// PySetState takes (version, byte order, …).
func (t *numpyType) PySetState(state any) error {
	order, _ := Value{state}.at(1).name()
	t.bigEndian = order == ">"
	return nil
}

type numpyArray struct {
	object
	view *view // nil if the elements are not numbers that can be read here
}

// PySetState takes (version, shape, type, column-major?, bytes).
func (a *numpyArray) PySetState(state any) error {
	s := Value{state}
	columnMajor, _ := s.at(3).Bool()
	_, err := refuse(nil, a.fill(s.at(1), s.at(2), columnMajor, s.at(4)))
	return err
}

func (a *numpyArray) fill(sizes, elementType Value, columnMajor bool, contents Value) error {
	t, okType := elementType.item.(*numpyType)
	data, okData := contents.item.(*io.SectionReader)
	if !okType || !okData || t.bigEndian {
		return nil
	}
	dtype, known := numpyTypes[t.code]
	if !known {
		return nil
	}
	shape, ok := axes(sizes)
	if !ok {
		return errLayout
	}
	strides, count := make([]int, len(shape)), 1.0
	for i := range shape {
		axis := len(shape) - 1 - i
		if columnMajor {
			axis = i
		}
		strides[axis], count = int(min(count, float64(data.Size()))), count*float64(shape[axis])
	}
	if count*float64(dtype.Size()) != float64(data.Size()) {
		return fmt.Errorf("an array of shape %v and type %s does not match its %d bytes", shape, dtype, data.Size())
	}
	var err error
	a.view, err = newView(&storage{dtype: dtype, count: int(count), data: data}, 0, shape, strides)
	return err
}
