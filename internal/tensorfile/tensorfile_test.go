package tensorfile

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func framed(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func single(dtype, shape, offsets, data string) string {
	return framed(`{"a\n":{"dtype":"`+dtype+`","shape":`+shape+`,"data_offsets":`+offsets+`}}`, data)
}

func open(t *testing.T, contents string) (*File, error) {
	path := filepath.Join(t.TempDir(), "x.safetensors")
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o666))
	f, err := Open(path)
	if err == nil {
		t.Cleanup(f.Close)
	}
	return f, err
}

func TestRoundTrip(t *testing.T) {
	values := []float32{1, -2, 3.5, 4, 5, 6}
	tensors := map[string]Tensor{
		"matrix": Floats([]int{2, 3}, func() ([]float32, error) { return values, nil }),
		"scalar": Raw(I64, nil, Bytes([]int64{-7})),
		"empty":  Raw(F32, []int{0, 3}, nil),
	}
	metadata := map[string]string{"family": "mlp", "step": "3"}
	var written [2][]byte
	for i := range written {
		path := filepath.Join(t.TempDir(), "x.safetensors")
		require.NoError(t, Write(path, tensors, metadata))
		written[i], _ = os.ReadFile(path)
	}
	assert.Equal(t, written[0], written[1])

	f, err := open(t, string(written[0]))
	require.NoError(t, err)
	assert.Equal(t, metadata, f.Metadata)
	assert.Equal(t, []int{2, 3}, f.Tensors["matrix"].Shape)
	for name, want := range map[string][]float32{"matrix": values, "scalar": {-7}, "empty": {}} {
		got, err := f.Floats(name)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err = f.Floats("bias")
	assert.ErrorContains(t, err, "it has no tensor bias")

	part := make([]float32, 2)
	require.NoError(t, f.Tensors["matrix"].Read(part, 4))
	assert.Equal(t, values[4:], part)
	for _, first := range []int{-1, 5, 1 << 62} {
		assert.ErrorContains(t, f.Tensors["matrix"].Read(part, first), "a tensor of 6 elements has no elements")
	}
}

func TestFailedWriteLeavesNoFile(t *testing.T) {
	lost := Floats([]int{1}, func() ([]float32, error) { return nil, errors.New("device lost") })
	for want, tensor := range map[string]Tensor{
		"device lost":                          lost,
		"w has 3 bytes, and its shape needs 8": Raw(F32, []int{2}, make([]byte, 3)),
	} {
		path := filepath.Join(t.TempDir(), "x.safetensors")
		assert.EqualError(t, Write(path, map[string]Tensor{"w": tensor}, nil), want)
		assert.NoFileExists(t, path)
	}
}

func TestDecode(t *testing.T) {
	for _, tc := range []struct {
		dtype DType
		raw   string
		want  []float32
	}{
		{F64, string(Bytes([]float64{1.5, -2})), []float32{1.5, -2}},
		{F32, "\x00\x00\xc0\x3f\x00\x00\x00\xc0", []float32{1.5, -2}},
		{F16, "\x00\x3e\x01\x80", []float32{1.5, -0x1p-24}},
		{BF16, "\xc0\x3f\x00\xff", []float32{1.5, -0x1p127}},
		{I64, string(Bytes([]int64{1 << 40, -2})), []float32{1 << 40, -2}},
		{I32, "\x00\x00\x01\x00\xfe\xff\xff\xff", []float32{65536, -2}},
		{U8, "\x01\xff", []float32{1, 255}},
	} {
		got := make([]float32, 2)
		require.NoError(t, Decode(got, []byte(tc.raw), tc.dtype))
		assert.Equal(t, tc.want, got, tc.dtype.String())
	}
}

func TestUnsupportedType(t *testing.T) {
	for _, contents := range []string{single("U32", "[1]", "[0,4]", "abcd"), single("U32", "[0]", "[0,0]", "")} {
		f, err := open(t, contents)
		require.NoError(t, err, "other tensors of the file may be readable")
		e := f.Tensors["a\n"]
		assert.EqualError(t, e.Read(make([]float32, e.Shape[0]), 0), "tensors of type U32 are not supported")
	}
}

var refusals = []struct{ name, contents, want string }{
	{"empty", "", "the file is empty"},
	{"short", "PK", ErrForeign.Error()},
	{"web page", "<!DOCTYPE html>", ErrForeign.Error()},
	{"huge header", "\xff\xff\xff\xff\xff\xff\xff\xff{}", ErrForeign.Error()},
	{"broken JSON", framed(`{"a":`, ""), "header is damaged"},
	{"unknown type", single("F7", "[1]", "[0,4]", "abcd"), "header is damaged"},
	{"offsets against the shape", single("F32", "[2]", "[0,4]", "abcd"), "do not match its shape"},
	{"reversed offsets", single("F32", "[1]", "[4,0]", "abcd"), "do not match its shape"},
	{"size that wraps around", single("F32", "[1073741824,1073741824,4]", "[0,0]", ""), "do not match its shape"},
	{"huge axis of an empty tensor", single("F32", "[0,4294967296]", "[0,0]", ""), "an axis of size 4294967296"},
}

func TestRefusals(t *testing.T) {
	for _, tc := range refusals {
		t.Run(tc.name, func(t *testing.T) {
			_, err := open(t, tc.contents)
			require.ErrorContains(t, err, tc.want)
			assert.Regexp(t, `^read .*x\.safetensors: .*$`, err.Error())
		})
	}
}

func TestTruncation(t *testing.T) {
	whole := single("F32", "[2]", "[0,8]", "abcdefgh")
	for n := 9; n < len(whole); n++ {
		_, err := open(t, whole[:n])
		require.ErrorContains(t, err, "truncated", "cut to %d bytes", n)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(single("BF16", "[2,2]", "[0,8]", "abcdefgh"))
	for _, tc := range refusals {
		f.Add(tc.contents)
	}
	f.Fuzz(func(t *testing.T, contents string) {
		file, err := open(t, contents)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		for name, e := range file.Tensors {
			count := 1
			for _, n := range e.Shape {
				count *= n
			}
			if values, err := file.Floats(name); err != nil {
				require.ErrorContains(t, err, "not supported")
			} else {
				require.Len(t, values, count)
			}
		}
	})
}
