package pickle

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A stream reads a part of a file in order, and steps over bulk data.
type stream struct {
	source   *io.SectionReader
	buffered *bufio.Reader
	position int64
}

func newStream(source *io.SectionReader) *stream {
	return &stream{source: source, buffered: bufio.NewReaderSize(tail(source, 0), maxName)}
}

func tail(source *io.SectionReader, from int64) io.Reader {
	return io.NewSectionReader(source, from, source.Size()-from)
}

func (s *stream) left() uint64 { return uint64(s.source.Size() - s.position) }

func (s *stream) fill(out []byte) error {
	n, err := io.ReadFull(s.buffered, out)
	s.position += int64(n)
	return truncated(err)
}

// number reads an unsigned integer of up to 8 bytes.
func (s *stream) number(width int) (uint64, error) {
	var raw [8]byte
	err := s.fill(raw[:width])
	return binary.LittleEndian.Uint64(raw[:]), err
}

func (s *stream) line() (string, error) {
	line, err := s.buffered.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", fmt.Errorf("its pickle has a name of more than %d bytes", maxName)
	} else if err != nil {
		return "", truncated(err)
	}
	s.position += int64(len(line))
	return string(line[:len(line)-1]), nil
}

// skip steps over n bytes, and returns a way to read them later.
func (s *stream) skip(n uint64) (*io.SectionReader, error) {
	if n > s.left() {
		return nil, errTruncated
	}
	skipped := io.NewSectionReader(s.source, s.position, int64(n))
	s.position += int64(n)
	if n > uint64(s.buffered.Buffered()) {
		s.buffered.Reset(tail(s.source, s.position))
		return skipped, nil
	}
	_, err := s.buffered.Discard(int(n))
	return skipped, err
}

func truncated(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errTruncated
	}
	return err
}
