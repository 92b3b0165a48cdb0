package pickle

import (
	"archive/zip"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
)

// An archive is a torch zip: one folder, of any name, with data.pkl and a file
// for each storage.
type archive struct {
	file    *io.SectionReader
	entries map[string]*zip.File // by their names within the folder
}

func readZip(file *io.SectionReader, b *budget) (Value, error) {
	a, err := openArchive(file)
	if err != nil {
		return Value{}, err
	}
	if err := a.checkByteOrder(); err != nil {
		return Value{}, err
	}
	data, checksum, err := a.open("data.pkl")
	if err != nil {
		return Value{}, err
	}
	d := &decoder{budget: b, storages: map[string]*storage{}}
	root, err := d.load(newStream(data))
	if err != nil {
		return Value{}, err
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, data); err != nil {
		return Value{}, err
	}
	if checksum != 0 && sum.Sum32() != checksum { // PyTorch can be told to write none
		return Value{}, errors.New("the file is damaged: its pickle does not match its checksum")
	}
	for _, key := range slices.Sorted(maps.Keys(d.storages)) {
		s := d.storages[key]
		if s.data, s.checksum, err = a.open("data/" + key); err != nil {
			return Value{}, err
		}
		if uint64(s.data.Size()) != s.size() {
			return Value{}, fmt.Errorf("storage %.40q has %d bytes, and is declared with %d", key, s.data.Size(), s.size())
		}
	}
	return root, nil
}

func openArchive(file *io.SectionReader) (*archive, error) {
	limited := &limitedReaderAt{file, maxDirectory}
	z, err := zip.NewReader(limited, file.Size())
	switch {
	case limited.left < 0:
		return nil, errDirectory
	case err != nil:
		return nil, errors.New("the file is truncated or damaged: its zip directory cannot be read")
	}
	limited.left = file.Size() + maxDirectory // finding each entry's data takes another small read
	first := slices.IndexFunc(z.File, func(f *zip.File) bool {
		_, name, _ := strings.Cut(f.Name, "/")
		return name == "data.pkl"
	})
	if first < 0 {
		return nil, ErrForeign
	}
	a, folder := &archive{file, map[string]*zip.File{}}, strings.TrimSuffix(z.File[first].Name, "data.pkl")
	for _, f := range z.File {
		if name, ok := strings.CutPrefix(f.Name, folder); ok {
			a.entries[name] = f
		}
	}
	return a, nil
}

func (a *archive) open(name string) (data *io.SectionReader, checksum uint32, err error) {
	f := a.entries[name]
	if f == nil {
		return nil, 0, fmt.Errorf("the file is damaged: its entry %.40q is missing", name)
	}
	if f.Method != zip.Store {
		return nil, 0, fmt.Errorf("its entry %.40q is compressed, which PyTorch never does; use the original file", name)
	}
	offset, err := f.DataOffset()
	if err != nil || offset > a.file.Size() || f.UncompressedSize64 > uint64(a.file.Size()-offset) {
		return nil, 0, fmt.Errorf("the file is damaged: its entry %.40q is not where the directory says", name)
	}
	return io.NewSectionReader(a.file, offset, int64(f.UncompressedSize64)), f.CRC32, nil
}

func (a *archive) checkByteOrder() error {
	if a.entries["byteorder"] == nil {
		return nil
	}
	data, _, err := a.open("byteorder")
	if err != nil {
		return err
	}
	order, err := io.ReadAll(io.LimitReader(data, 16))
	if err == nil && string(order) != "little" {
		return fmt.Errorf("its byte order is %q; want little", order)
	}
	return err
}

var errDirectory = fmt.Errorf("its zip directory is larger than %d MiB", maxDirectory>>20)

// A limitedReaderAt bounds what archive/zip reads, and so what it holds in memory.
type limitedReaderAt struct {
	source io.ReaderAt
	left   int64
}

func (r *limitedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, errDirectory
	}
	return r.source.ReadAt(p, offset)
}
