package npy

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func file(descr, fortran, shape, data string) string {
	header := "{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': (" + shape + "), }\n"
	return magic + "\x01\x00" + string(binary.LittleEndian.AppendUint16(nil, uint16(len(header)))) + header + data
}

func open(contents string) (*Array, error) {
	return Open(strings.NewReader(contents), int64(len(contents)))
}

func rows(t *testing.T, contents string, first, count int) []float32 {
	t.Helper()
	a, err := open(contents)
	require.NoError(t, err)
	values, err := a.Rows(first, count)
	require.NoError(t, err)
	return values
}

func TestRoundTrip(t *testing.T) {
	var w strings.Builder
	require.NoError(t, WriteHeader(&w, Uint8, 3, 1, 2))
	assert.Zero(t, w.Len()%64, "the data is aligned")
	assert.True(t, strings.HasSuffix(w.String(), "\n"))
	w.WriteString("\x00\x01\x02\x03\x04\x05")

	a, err := open(w.String())
	require.NoError(t, err)
	assert.Equal(t, Uint8, a.Type)
	assert.Equal(t, []int{3, 1, 2}, a.Shape)
	assert.Equal(t, []float32{2, 3, 4, 5}, rows(t, w.String(), 1, 2))
	for _, r := range [][2]int{{-1, 1}, {0, 0}, {2, 2}, {1, math.MaxInt}} {
		_, err := a.Rows(r[0], r[1])
		assert.ErrorContains(t, err, "has no rows")
	}
}

func TestTypes(t *testing.T) {
	for _, tc := range []struct {
		descr, data string
		want        float32
	}{
		{"<f2", "\x00\xbe", -1.5},
		{"<f4", "\x00\x00\xc0\xbf", -1.5},
		{"<f8", "\x00\x00\x00\x00\x00\x00\xf8\xbf", -1.5},
		{"|u1", "\x80", 1 << 7},
		{"|i1", "\x80", -1 << 7},
		{"<u2", "\x00\x80", 1 << 15},
		{"<i2", "\x00\x80", -1 << 15},
		{"<u4", "\x00\x00\x00\x80", 1 << 31},
		{"<i4", "\x00\x00\x00\x80", -1 << 31},
		{"<u8", "\x00\x00\x00\x00\x00\x00\x00\x80", 1 << 63},
		{"<i8", "\x00\x00\x00\x00\x00\x00\x00\x80", -1 << 63},
	} {
		zero := strings.Repeat("\x00", len(tc.data))
		assert.Equal(t, []float32{0, tc.want}, rows(t, file(tc.descr, "False", "2,", zero+tc.data), 0, 2), tc.descr)
	}
}

func TestFortranOrder(t *testing.T) {
	data, want := make([]byte, 24), make([]float32, 24)
	for n := range 24 {
		i, j, k := n/6, n/3%2, n%3
		data[i+4*j+8*k], want[n] = byte(n), float32(n)
	}
	contents := file("|u1", "True", "4, 2, 3", string(data))
	assert.Equal(t, want, rows(t, contents, 0, 4))
	assert.Equal(t, want[6:18], rows(t, contents, 1, 2))
}

func TestVersion2(t *testing.T) {
	old := file("|u1", "False", "1,", "\x07")
	assert.Equal(t, []float32{7}, rows(t, magic+"\x02\x00"+old[8:10]+"\x00\x00"+old[10:], 0, 1))
}

var refusals = []struct{ name, contents, want string }{
	{"another format", "PK\x03\x04 and so on", ErrForeign.Error()},
	{"huge header", magic + "\x02\x00\xff\xff\xff\xff{}", "truncated inside its header"},
	{"objects", file("|O", "False", "1,", "12345678"), `type "|O"`},
	{"big-endian", file(">f4", "False", "1,", "1234"), `type ">f4"`},
	{"negative axis", file("<f4", "False", "-1,", ""), "does not describe a plain array"},
	{"huge axis", file("<f4", "False", "4294967296,", ""), "an axis of size 4294967296"},
	{"size that wraps around", file("<f4", "False", "1073741824, 1073741824, 4", ""), "truncated"},
}

func TestRefusals(t *testing.T) {
	for _, tc := range refusals {
		_, err := open(tc.contents)
		assert.ErrorContains(t, err, tc.want, tc.name)
	}
}

func TestTruncation(t *testing.T) {
	whole := file("<f4", "False", "2,", "12345678")
	for n := 12; n < len(whole); n++ {
		_, err := open(whole[:n])
		require.ErrorContains(t, err, "truncated", "cut to %d bytes", n)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(file("<f2", "False", "2, 2", "12345678"))
	f.Add(file("|u1", "True", "2, 2, 2", "12345678"))
	f.Add(file("|u1", "True", "2, 0", ""))
	for _, tc := range refusals {
		f.Add(tc.contents)
	}
	f.Fuzz(func(t *testing.T, contents string) {
		a, err := open(contents)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		if len(a.Shape) > 0 && a.Shape[0] > 0 {
			count := 1
			for _, n := range a.Shape {
				count *= n
			}
			require.Len(t, rows(t, contents, 0, a.Shape[0]), count)
		}
	})
}
