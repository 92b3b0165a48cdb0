// Package idx reads and writes the byte arrays in which MNIST and its relatives
// are published.
package idx

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// maxBytes bounds an array, which is held in memory.
const maxBytes = 1 << 30

const unsignedByte = 0x08

// ErrForeign means that a file does not start as an IDX file of bytes does.
var ErrForeign = errors.New("it is not an IDX file of bytes")

// An Array is row-major bytes.
type Array struct {
	Shape []int
	Data  []byte
}

// Read reads an array, gzipped or not: browsers unpack such a download and keep
// its name.
func Read(r io.Reader) (Array, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if start, _ := buffered.Peek(2); string(start) == "\x1f\x8b" {
		var err error
		if r, err = gzip.NewReader(r); err != nil {
			return Array{}, damaged(err)
		}
	}
	var magic [4]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil {
		return Array{}, damaged(err)
	}
	if [3]byte(magic[:]) != [3]byte{0, 0, unsignedByte} || magic[3] == 0 {
		return Array{}, ErrForeign
	}
	sizes := make([]uint32, magic[3])
	if err := binary.Read(r, binary.BigEndian, sizes); err != nil {
		return Array{}, damaged(err)
	}
	var a Array
	length := 1.0
	for _, n := range sizes {
		a.Shape, length = append(a.Shape, int(n)), length*float64(n)
	}
	if !(length >= 1 && length <= maxBytes) {
		return Array{}, fmt.Errorf("it declares the shape %v; want 1 byte to %d GiB", a.Shape, maxBytes>>30)
	}
	// Reading to the end checks gzip's checksum, and memory grows only with
	// what is really there.
	var err error
	if a.Data, err = io.ReadAll(io.LimitReader(r, int64(length)+1)); err != nil {
		return Array{}, damaged(err)
	}
	switch {
	case len(a.Data) < int(length):
		return Array{}, damaged(io.ErrUnexpectedEOF)
	case len(a.Data) > int(length):
		return Array{}, fmt.Errorf("it is longer than its shape %v", a.Shape)
	}
	return a, nil
}

func damaged(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is truncated")
	}
	return err
}

// Write writes the array, gzipped.
func (a Array) Write(w io.Writer) error {
	header := []byte{0, 0, unsignedByte, byte(len(a.Shape))}
	for _, n := range a.Shape {
		header = binary.BigEndian.AppendUint32(header, uint32(n))
	}
	z := gzip.NewWriter(w)
	_, err := z.Write(append(header, a.Data...))
	return errors.Join(err, z.Close())
}
