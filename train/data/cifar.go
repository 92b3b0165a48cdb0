package data

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/remeanflow/remeanflow/model"
)

// cifarNames is the file that names CIFAR-10's classes, one to a line.
const cifarNames = "batches.meta.txt"

func isCIFAR(name string) bool {
	matched, _ := path.Match("data_batch_[0-9].bin", path.Base(name)) // the pattern is valid
	return matched
}

// openCIFAR takes one of the binary files alone, such as the test set.
func openCIFAR(where string, info fs.FileInfo) *source {
	s := &source{where: where, stamp: fileStamp(info), close: func() {}, tables: map[string][]byte{}}
	if names, err := os.ReadFile(filepath.Join(filepath.Dir(where), cifarNames)); err == nil {
		s.tables[cifarNames] = names
	}
	s.walk = s.walker(func(yield func(entry) bool) error {
		records, err := readWhole(func() (io.ReadCloser, error) { return os.Open(where) })
		if err != nil {
			return err
		}
		return offerCIFAR(info.Name(), records, yield)
	})
	return s
}

// offerCIFAR makes entries of records, each a label and then three planes of 32×32.
func offerCIFAR(name string, records []byte, yield func(entry) bool) error {
	const plane, size = 32 * 32, 1 + 3*32*32
	if len(records)%size != 0 {
		return fmt.Errorf("%s is truncated, or not of CIFAR-10: its records have %d bytes", name, size)
	}
	for i := range len(records) / size {
		record, pixels := records[i*size:], make([]byte, 3*plane)
		for j := range pixels {
			pixels[j] = record[1+j%3*plane+j/3]
		}
		if !yield(raw(name+" "+rowName(i), int(record[0]), model.Geometry{Height: 32, Width: 32, Channels: 3}, pixels)) {
			return errStop
		}
	}
	return nil
}
