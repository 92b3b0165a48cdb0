package pickle

import (
	"archive/zip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"strings"
)

// These helpers spell out files that Python would not write.

const one = "\x00\x00\x80\x3f" // as a float32

func parse(contents string) (Value, error) {
	return read(io.NewSectionReader(strings.NewReader(contents), 0, int64(len(contents))))
}

func u64(n int) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

func pickled(body string) string { return "\x80\x02" + body + "." }
func integer(n int) string       { return "\x8a\x08" + u64(n) }
func text(s string) string       { return "\x8d" + u64(len(s)) + s }
func blob(s string) string       { return "\x8e" + u64(len(s)) + s }

func call(module, name string, args ...string) string {
	return "c" + module + "\n" + name + "\n(" + strings.Join(args, "") + "tR"
}

func integers(numbers []int) string {
	items := "("
	for _, n := range numbers {
		items += integer(n)
	}
	return items + "t"
}

// storageID refers to float32 elements under the key "0".
func storageID(count int) string {
	return "(" + text("storage") + "ctorch\nFloatStorage\n" + text("0") + text("cpu") + integer(count) + "tQ"
}

func rebuild(storage string, offset int, shape, strides []int) string {
	return call("torch._utils", "_rebuild_tensor_v2", storage, integer(offset), integers(shape), integers(strides))
}

func embedded(file string) string { return call("torch.storage", "_load_from_bytes", blob(file)) }

func array(shape []int, data string) string {
	return call("numpy._core.numeric", "_frombuffer", blob(data), call("numpy", "dtype", text("f4")), integers(shape), text("C"))
}

var legacyStart = pickled("\x8a\x0a"+legacyMagic) + pickled(integer(legacyVersion)) + pickled("}")

func legacy(body string, count int, elements string) string {
	return legacyStart + pickled(body) + pickled("]"+text("0")+"a") + u64(count) + elements
}

type entry struct {
	name, data string
	edit       func(*zip.FileHeader)
}

func torchZip(body string, entries ...entry) string {
	return zipped(append(entries, entry{name: "data.pkl", data: pickled(body)})...)
}

func zipped(entries ...entry) string {
	var out strings.Builder
	w := zip.NewWriter(&out)
	for _, e := range entries {
		size := uint64(len(e.data))
		header := &zip.FileHeader{
			Name: "any name/" + e.name, CRC32: crc32.ChecksumIEEE([]byte(e.data)),
			CompressedSize64: size, UncompressedSize64: size,
		}
		if e.edit != nil {
			e.edit(header)
		}
		f, _ := w.CreateRaw(header) // writing to memory cannot fail
		_, _ = io.WriteString(f, e.data)
	}
	_ = w.Close()
	return out.String()
}
