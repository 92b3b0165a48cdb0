package npy

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/internal/disk"
)

// A File is an open .npy file.
type File struct {
	*Array
	file *os.File
}

// OpenFile opens a .npy file. Close it after use.
func OpenFile(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, disk.Describe("read", path, err)
	}
	var a *Array
	info, err := f.Stat()
	if err == nil {
		a, err = Open(f, info.Size())
	}
	if err != nil {
		_ = f.Close()
		return nil, disk.Describe("read", path, err)
	}
	return &File{a, f}, nil
}

// Close closes the file.
func (f *File) Close() { _ = f.file.Close() }

// An Archive is an open .npz file. Its arrays may be compressed, so they are quick
// to read only in order.
type Archive struct {
	Names  []string
	path   string
	reader *zip.ReadCloser
}

// OpenArchive opens a .npz file. Close it after use.
func OpenArchive(path string) (*Archive, error) {
	reader, err := zip.OpenReader(path)
	if err != nil {
		return nil, disk.Describe("read", path, err)
	}
	a := &Archive{path: path, reader: reader}
	for _, f := range reader.File {
		a.Names = append(a.Names, strings.TrimSuffix(f.Name, ".npy"))
	}
	return a, nil
}

// Close closes the file.
func (a *Archive) Close() { _ = a.reader.Close() }

// Array opens one array, for one goroutine at a time.
func (a *Archive) Array(name string) (*Array, error) {
	for _, f := range a.reader.File {
		if f.Name == name+".npy" {
			array, err := Open(&entry{file: f}, int64(f.UncompressedSize64))
			if err != nil {
				return nil, disk.Describe(fmt.Sprintf("read %s in", name), a.path, err)
			}
			return array, nil
		}
	}
	return nil, fmt.Errorf("%s has no array %s, only %.200q", a.path, name, strings.Join(a.Names, ", "))
}

// Float64s reads a whole array, in the order in which it is stored.
func (a *Archive) Float64s(name string) ([]float64, error) {
	const most = 1 << 30
	array, err := a.Array(name)
	if err != nil {
		return nil, err
	}
	raw, err := io.ReadAll(io.LimitReader(array.data, most))
	if err == nil && len(raw) == most {
		err = errors.New("it is over 1 GiB")
	}
	if err != nil {
		return nil, disk.Describe(fmt.Sprintf("read %s in", name), a.path, err)
	}
	var values []float64
	for element := range slices.Chunk(raw, array.size) {
		values = append(values, array.decode(element))
	}
	return values, nil
}

// An entry reads a zip file's entry at any offset, by starting again to go back.
type entry struct {
	file   *zip.File
	stream io.Reader
	at     int64
}

func (e *entry) ReadAt(p []byte, offset int64) (n int, err error) {
	if e.stream == nil || offset < e.at {
		if e.stream, err = e.file.Open(); err != nil {
			return 0, err
		}
		e.at = 0
	}
	if _, err = io.CopyN(io.Discard, e.stream, offset-e.at); err == nil {
		n, err = io.ReadFull(e.stream, p)
	}
	if e.at = offset + int64(n); err == nil && uint64(e.at) == e.file.UncompressedSize64 {
		_, err = io.Copy(io.Discard, e.stream) // reaching the end checks the checksum
	}
	if err != nil {
		e.stream = nil
		return 0, err
	}
	return n, nil
}
