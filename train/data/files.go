package data

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/picture"
)

const (
	maxFileBytes = 512 << 20 // of a picture, or a table
	maxDepth     = 16        // of folders
)

// hidden reports whether a path goes through something that the user does not see.
func hidden(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "__MACOSX" || part != "." && strings.HasPrefix(part, ".") ||
			strings.EqualFold(part, "Thumbs.db") || strings.EqualFold(part, "desktop.ini")
	})
}

// eachFile visits the visible files under a folder in order. It follows links, of which
// data sets are often made.
func eachFile(files fs.FS, dir string, visit func(name string, info fs.FileInfo) error) error {
	entries, err := fs.ReadDir(files, dir)
	if err == nil && strings.Count(dir, "/") > maxDepth {
		err = errors.New("its folders nest too deeply; a link may lead in a circle")
	}
	if err != nil {
		return disk.Describe("list", dir, err)
	}
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		if hidden(e.Name()) {
			continue
		}
		info, err := fs.Stat(files, name)
		if err != nil { // a broken link, which is listed when it cannot be read
			info, err = e.Info()
		}
		switch {
		case err != nil:
		case info.IsDir():
			err = eachFile(files, name, visit)
		case info.Mode()&^fs.ModeSymlink&fs.ModeType == 0:
			err = visit(name, info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errStop = errors.New("the walk was stopped")

func openZip(ctx context.Context, where string) (*source, error) {
	archive, err := zip.OpenReader(where)
	if err != nil {
		return nil, fmt.Errorf("read %s: it is truncated, or not a zip file: %w", where, err)
	}
	for _, f := range archive.File {
		if !utf8.ValidString(f.Name) { // the format's own default, which has a character for every byte
			f.Name, _ = charmap.CodePage437.NewDecoder().String(f.Name)
		}
	}
	return openTree(ctx, archive, where, func() { _ = archive.Close() })
}

// openTree takes a folder, or a zip file.
func openTree(ctx context.Context, files fs.FS, where string, closeFiles func()) (*source, error) {
	s, stamp := &source{where: where, close: closeFiles, tables: map[string][]byte{}}, sha256.New()
	var arrays []string
	err := eachFile(files, ".", func(name string, info fs.FileInfo) error {
		fmt.Fprintln(stamp, name, fileStamp(info))
		if header, ok := info.Sys().(*zip.FileHeader); ok {
			fmt.Fprintln(stamp, header.CRC32)
		}
		switch {
		case path.Ext(name) == ".npy":
			arrays = append(arrays, name)
		case isCIFAR(name):
			s.total += 10_000
		case !isTable(name):
			s.total++
		}
		return context.Cause(ctx)
	})
	if err == nil && len(arrays) > s.total {
		s.ready, err = openLatents(files, where, arrays)
	}
	if err != nil {
		closeFiles()
		return nil, disk.Describe("read", where, err)
	}
	if s.ready != nil {
		s.ready.close = closeFiles
		return s, nil
	}
	s.stamp, s.total = fmt.Sprintf("%x", stamp.Sum(nil)), s.total+len(arrays)
	s.walk = s.walker(func(yield func(entry) bool) error {
		return eachFile(files, ".", func(name string, _ fs.FileInfo) error {
			return s.offer(name, func() (io.ReadCloser, error) { return files.Open(name) }, false, yield)
		})
	})
	return s, nil
}

func openTar(where string, info fs.FileInfo) *source {
	s := &source{where: where, stamp: fileStamp(info), close: func() {}, tables: map[string][]byte{}}
	s.walk = s.walker(func(yield func(entry) bool) error {
		f, err := os.Open(where)
		if err != nil {
			return err
		}
		defer f.Close()
		return s.offerTar("", f, yield)
	})
	return s
}

// walker makes an iterator from a walk that ends with errStop when it is told to.
func (s *source) walker(walk func(yield func(entry) bool) error) func(func(entry, error) bool) {
	return func(yield func(entry, error) bool) {
		if err := walk(func(e entry) bool { return yield(e, nil) }); err != nil && !errors.Is(err, errStop) {
			yield(entry{}, disk.Describe("read", s.where, err))
		}
	}
}

// offerTar offers an archive's files, as if they were in a folder.
func (s *source) offerTar(dir string, r io.Reader, yield func(entry) bool) (err error) {
	buffered := bufio.NewReaderSize(r, 1<<20)
	if r = buffered; gzipped(buffered) {
		if r, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("it is truncated, or not a tar file: %w", err)
		}
		name := path.Join(dir, path.Clean("/" + header.Name)[1:])
		open := func() (io.ReadCloser, error) { return io.NopCloser(archive), nil }
		if header.Typeflag == tar.TypeLink || header.Typeflag == tar.TypeSymlink {
			open = func() (io.ReadCloser, error) {
				return nil, errors.New("it is a link; pack with tar -h --hard-dereference")
			}
		} else if header.Typeflag != tar.TypeReg {
			continue
		}
		if !hidden(name) {
			if err := s.offer(name, open, true, yield); err != nil {
				return err
			}
		}
	}
}

func gzipped(r *bufio.Reader) bool {
	start, _ := r.Peek(2)
	return string(start) == "\x1f\x8b"
}

// offer makes entries of a file. One that is fleeting can be opened only now.
func (s *source) offer(name string, open func() (io.ReadCloser, error), fleeting bool, yield func(entry) bool) (err error) {
	read := func() ([]byte, error) { return readWhole(open) }
	switch {
	case isTable(name):
		s.tables[name], err = read()
		return err
	case isCIFAR(name):
		records, err := read()
		if err != nil {
			return err
		}
		return offerCIFAR(name, records, yield)
	case path.Ext(name) == ".tar" && fleeting && strings.Count(name, "/") < maxDepth: // ImageNet has one for each class
		inner, err := open()
		if err != nil {
			return err
		}
		return s.offerTar(strings.TrimSuffix(name, ".tar"), inner, yield)
	}
	take := func() decoder {
		if fleeting {
			contents, err := read()
			read = func() ([]byte, error) { return contents, err }
		}
		return func() (*image.RGBA, error) {
			contents, err := read()
			if err != nil {
				return nil, err
			}
			return picture.Decode(contents)
		}
	}
	if !yield(entry{name, noLabel, take}) {
		return errStop
	}
	return nil
}

func readWhole(open func() (io.ReadCloser, error)) ([]byte, error) {
	r, err := open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	contents, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if len(contents) > maxFileBytes {
		return nil, fmt.Errorf("it is over %d MiB", maxFileBytes>>20)
	}
	return contents, err
}
