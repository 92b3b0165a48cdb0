// Package pickle reads Python pickles and PyTorch's two containers as plain
// data. Nothing that a file names is ever run: a few globals are recognised as
// tensors or dicts, and every other one is an inert object.
//
// A pickle is read in two passes. The first checks its opcodes against the
// file's size and notes where its bytes lie; the second builds the objects.
// Tensor elements stay on disk, in every format, until they are asked for.
package pickle

import (
	"errors"
	"io"
	"os"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// ErrForeign means that a file is not a pickle or a torch file at all.
var ErrForeign = errors.New("it is not a pickle or a PyTorch file")

var errTruncated = errors.New("the file is truncated")

// A File is an open file whose tensors all lie inside it.
type File struct {
	Root Value
	file *os.File
}

// Open reads the objects of a bare pickle, a torch zip or a legacy torch file,
// whatever its name.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, disk.Describe("read", path, err)
	}
	f := &File{file: file}
	info, err := file.Stat()
	if err == nil {
		f.Root, err = read(io.NewSectionReader(file, 0, info.Size()))
	}
	if err != nil {
		f.Close()
		return nil, disk.Describe("read", path, err)
	}
	return f, nil
}

// Close closes the file. Its tensors can then no longer be read.
func (f *File) Close() { _ = f.file.Close() }

func read(file *io.SectionReader) (Value, error) {
	var start [4]byte
	switch n, err := file.ReadAt(start[:], 0); {
	case err != nil && !errors.Is(err, io.EOF):
		return Value{}, err
	case n == 0:
		return Value{}, errors.New("the file is empty")
	case string(start[:]) == "PK\x03\x04":
		return readZip(file, newBudget())
	// A safetensors file can start with the same two bytes as a
	// pickle, so the third must be an opcode too.
	case start[0] != opProto || start[1] < 2 || start[1] > 5 || !isOpcode(start[2]):
		return Value{}, ErrForeign
	}
	d, in := &decoder{budget: newBudget()}, newStream(file)
	root, err := d.load(in)
	if err != nil || !isLegacyMagic(root) {
		return root, err
	}
	return d.readLegacy(in)
}
