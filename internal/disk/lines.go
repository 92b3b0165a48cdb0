package disk

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
)

// ReadLines reads a file of one JSON object a line, which need not exist. It leaves out
// any line that a crash cut short.
func ReadLines[T any](path string) (values []T, err error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, Describe("read", path, err)
	}
	for line := range bytes.Lines(data) {
		var value T
		if json.Unmarshal(line, &value) == nil {
			values = append(values, value)
		}
	}
	return values, nil
}

// WriteLines replaces such a file.
func WriteLines[T any](path string, values []T) error {
	return Write(path, func(w io.Writer) (err error) {
		for lines, i := json.NewEncoder(w), 0; i < len(values) && err == nil; i++ {
			err = lines.Encode(values[i])
		}
		return err
	})
}
