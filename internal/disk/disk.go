// Package disk writes files so that a crash never leaves half of one, and keeps
// two jobs out of one folder.
package disk

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const partialSuffix = ".remeanflow-partial"

// tail is the end of a file's name, short enough to add to.
func tail(path string) string {
	name := filepath.Base(path)
	return strings.ToValidUTF8(name[max(len(name)-64, 0):], "")
}

// Write replaces the file at path with what fill writes, or leaves it as it
// was: it writes a temporary file, syncs it and renames it. Missing folders are
// created.
func Write(path string, fill func(io.Writer) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return Describe("write", path, err)
	}
	// Unlike os.CreateTemp, this lets the umask decide who may read the file.
	f, err := os.OpenFile(filepath.Join(dir, "."+rand.Text()+tail(path)+partialSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return Describe("write", path, err)
	}
	defer os.Remove(f.Name())
	defer f.Close()

	w := bufio.NewWriterSize(f, 1<<16)
	if err := fill(w); err != nil {
		if w.Flush() == nil { // it was not the disk that failed
			return err
		}
	}
	for _, step := range []func() error{w.Flush, f.Sync, f.Close, func() error { return os.Rename(f.Name(), path) }} {
		if err := step(); err != nil {
			return Describe("write", path, err)
		}
	}
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync() // makes the rename durable, on systems that can sync a folder
		_ = d.Close()
	}
	return nil
}

// WriteBytes is [Write] for contents that are in memory.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Exists reports whether there is anything at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Same reports whether two paths lead to one file.
func Same(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// Describe is "verb path: cause", without the system call and the second path
// that the operating system's error would add.
func Describe(verb, path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return fmt.Errorf("%s %s: %w", verb, path, err)
}
