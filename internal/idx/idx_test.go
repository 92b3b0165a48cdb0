package idx

import (
	"compress/gzip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const plain = "\x00\x00\x08\x02" + "\x00\x00\x00\x02\x00\x00\x00\x03" + "abcdef"

var example = Array{Shape: []int{2, 3}, Data: []byte("abcdef")}

func gzipped(tb testing.TB, a Array) string {
	var w strings.Builder
	require.NoError(tb, a.Write(&w))
	return w.String()
}

func TestReadGzippedOrNot(t *testing.T) {
	for _, contents := range []string{plain, gzipped(t, example)} {
		a, err := Read(strings.NewReader(contents))
		require.NoError(t, err)
		assert.Equal(t, example, a)
		for n := range len(contents) {
			_, err := Read(strings.NewReader(contents[:n]))
			require.EqualError(t, err, "the file is truncated", "cut to %d bytes", n)
		}
	}
}

func TestChecksum(t *testing.T) {
	contents := []byte(gzipped(t, example))
	contents[len(contents)-8]++
	_, err := Read(strings.NewReader(string(contents)))
	assert.ErrorIs(t, err, gzip.ErrChecksum)
}

var refusals = []struct{ name, contents, want string }{
	{"web page", "<html>", ErrForeign.Error()},
	{"floats", "\x00\x00\x0d\x01\x00\x00\x00\x01abcd", ErrForeign.Error()},
	{"no axes", "\x00\x00\x08\x00", ErrForeign.Error()},
	{"no elements", "\x00\x00\x08\x01\x00\x00\x00\x00", "declares the shape [0]"},
	{"size that wraps around", "\x00\x00\x08\x03" + strings.Repeat("\x80\x00\x00\x00", 3), "declares the shape"},
	{"large and absent", "\x00\x00\x08\x01\x40\x00\x00\x00", "truncated"},
	{"extra bytes", plain + "g", "longer than its shape"},
}

func TestRefusals(t *testing.T) {
	for _, tc := range refusals {
		_, err := Read(strings.NewReader(tc.contents))
		assert.ErrorContains(t, err, tc.want, tc.name)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(plain)
	f.Add(gzipped(f, example))
	for _, tc := range refusals {
		f.Add(tc.contents)
	}
	f.Fuzz(func(t *testing.T, contents string) {
		a, err := Read(strings.NewReader(contents))
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		again, err := Read(strings.NewReader(gzipped(t, a)))
		require.NoError(t, err)
		require.Equal(t, a, again)
	})
}
