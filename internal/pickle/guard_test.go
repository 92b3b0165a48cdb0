package pickle

import (
	"archive/zip"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var smallFiles = append([]string{fixtures + "formats/tensors-zip.pt", fixtures + "formats/tensors-legacy.pth"}, checkpoints...)

var (
	fourOnes = strings.Repeat(one, 4)
	vector   = rebuild(storageID(4), 0, []int{4}, []int{1})
)

type refusalCase struct{ name, contents, want string }

func refusals() []refusalCase {
	layout := func(offset int, shape, strides []int) string {
		return legacy(rebuild(storageID(4), offset, shape, strides), 4, fourOnes)
	}
	edited := func(edit func(*zip.FileHeader)) string { return torchZip(vector, entry{"data/0", fourOnes, edit}) }
	return []refusalCase{
		{"empty", "", "the file is empty"},
		{"safetensors with a pickle's first bytes", u64(0x280) + "{}", ErrForeign.Error()},
		{"another kind of zip", zipped(entry{name: "mu.npy"}), ErrForeign.Error()},

		{"huge bytes", pickled("\x8e" + u64(1<<40)), "truncated"},
		{"huge string", pickled("\x8d" + u64(-1)), "truncated"},
		{"huge frame", pickled("\x95" + u64(1<<40) + "N"), "truncated"},
		{"endless name", pickled("c" + strings.Repeat("a", 2*maxName)), "a name of more than"},
		{"unknown opcode", pickled("N\xff"), "0xff is not a supported opcode"},
		{"unset memo entry", pickled("h\x07"), "memo entry 7"},
		{"empty stack", pickled("R"), "the stack is empty"},
		{"key without a value", pickled("}(Nu"), "lacks its arguments"},
		{"call of a cyclic tuple", pickled("]\x94h\x00a\x85)R"), "requires a Callable"},
		{"storage without a container", pickled(storageID(4)), "outside itself"},
		{"embedded storage of another format", pickled(embedded(pickled("N"))), "not in PyTorch's format"},

		{"offset past the end", layout(1, []int{4}, []int{1}), "outside its storage"},
		{"stride past the end", layout(0, []int{2, 2}, []int{3, 1}), "outside its storage"},
		{"span that wraps around", layout(0, slices.Repeat([]int{1<<30 + 1}, 16), slices.Repeat([]int{1 << 30}, 16)), "outside its storage"},
		{"huge by zero strides", layout(0, []int{1 << 20, 1 << 20}, []int{0, 0}), "larger than its storage"},
		{"negative offset", layout(-1, []int{1}, []int{1}), "layout is damaged"},
		{"negative stride", layout(3, []int{4}, []int{-1}), "layout is damaged"},
		{"too few strides", layout(0, []int{2, 2}, []int{1}), "layout is damaged"},
		{"too many axes", layout(0, make([]int, maxAxes+1), make([]int, maxAxes+1)), "layout is damaged"},
		{"array larger than its bytes", pickled(array([]int{1 << 30, 1 << 30}, one)), "does not match its 4 bytes"},

		{"negative storage", legacy(storageID(-1), -1, ""), "no valid key and size"},
		{"huge storage", legacy(storageID(1<<40), 1<<40, one), "truncated"},
		{"storage of two sizes", legacy(vector+storageID(5), 4, fourOnes), "declared twice"},
		{"storage shorter than declared", legacy(vector, 1, one), "has 1 elements"},
		{"storage never declared", legacy("N", 1, one), "never declared"},
		{"storage never listed", legacyStart + pickled(vector) + pickled("]"), "incomplete"},
		{"storage view", legacy(strings.Replace(storageID(4), "tQ", ")tQ", 1), 4, fourOnes), "storage views"},
		{"another version", strings.Replace(legacy(vector, 4, fourOnes), u64(legacyVersion), u64(7), 1), "version 7"},

		{"missing entry", torchZip(vector), `"data/0" is missing`},
		{"short entry", torchZip(vector, entry{name: "data/0", data: one}), "has 4 bytes"},
		{"entry larger than the file", edited(func(h *zip.FileHeader) { h.UncompressedSize64 = 1 << 40 }), "not where the directory says"},
		{"compressed entry", edited(func(h *zip.FileHeader) { h.Method = zip.Deflate }), "compressed"},
		{"big-endian", torchZip("N", entry{name: "byteorder", data: "big"}), `byte order is "big"`},
		{"altered pickle", strings.Replace(torchZip(text("abc")), "abc", "abd", 1), "checksum"},
	}
}

// costly are files that would take too much time or memory.
func costly() []refusalCase {
	again := func(module, name, argument string, times int) string {
		return pickled("c" + module + "\n" + name + "\nq\x00(" + argument + "tq\x01" + strings.Repeat("h\x00h\x01R0", times))
	}
	longComment := entry{edit: func(h *zip.FileHeader) { h.Comment = strings.Repeat("a", 1<<15) }}
	return []refusalCase{
		{"endless marks", pickled(strings.Repeat("(", maxSteps)), "steps"},
		{"one list copied often", again("collections", "OrderedDict", "("+strings.Repeat("N", 1<<14)+"t", 1<<7), "steps"},
		{"one storage parsed often", again("torch.storage", "_load_from_bytes", blob(legacy(strings.Repeat("N", 1<<14)+storageID(1), 1, one)), 1<<7), "steps"},
		{"one string decoded often", again("_codecs", "encode", text(strings.Repeat("a", 1<<20))+text("latin1"), 1<<7), "MiB of text"},
		{"huge zip directory", zipped(slices.Repeat([]entry{longComment}, maxDirectory>>15)...), "directory is larger"},
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range slices.Concat(refusals(), costly()) {
		t.Run(tc.name, func(t *testing.T) {
			_, err := parse(tc.contents)
			require.ErrorContains(t, err, tc.want)
			assert.Regexp(t, "^.{1,400}$", err.Error())
		})
	}
}

func TestOddButHarmless(t *testing.T) {
	for _, tc := range []struct {
		name, body, class string
		keys              []string
	}{
		{"a command is not run", call("os", "system", text("exit 1")), "system", nil},
		{"a global that the unpickler knows", call("array", "_array_reconstructor"), "_array_reconstructor", nil},
		{"a qualified name", text("m") + text("Outer.Inner") + "\x93)}\x92", "Inner", nil},
		{"deep nesting", "N" + strings.Repeat("\x85", 1<<19), "", nil},
		{"an object that is its own state", call("m", "C") + "\x94h\x00b", "C", nil},
		{"slots", call("m", "C") + "N}" + text("a") + "Ns\x86b", "C", []string{"a"}},
		{"a repeated key", "}(" + text("b") + "N" + text("a") + "N" + text("b") + "Nu", "", []string{"b", "a"}},
		{"an overlong key", "}" + text(strings.Repeat("a", maxName+1)) + "Ns", "", nil},
		{"an integer without digits", "\x8a\x00", "", nil},
		{"an ordered dict from pairs", call("collections", "OrderedDict", "]"+text("a")+"N\x86a"), "OrderedDict", []string{"a"}},
		{"a storage within a storage", embedded(legacy(storageID(1)+embedded("never read"), 1, one)), "_load_from_bytes", nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			root, err := parse(pickled(tc.body))
			require.NoError(t, err)
			assert.True(t, root.Exists())
			assert.Equal(t, tc.class, root.Class())
			assert.Equal(t, tc.keys, root.Keys())
		})
	}
}

func TestChecksums(t *testing.T) {
	root, err := parse(torchZip(vector, entry{"data/0", fourOnes, func(h *zip.FileHeader) { h.CRC32++ }}))
	require.NoError(t, err)
	tensor, _ := root.Tensor()
	_, err = tensor.Floats()
	assert.ErrorContains(t, err, "does not match its checksum")

	root, err = parse(torchZip(vector, entry{"data/0", fourOnes, func(h *zip.FileHeader) { h.CRC32 = 0 }}))
	require.NoError(t, err)
	assertTensor(t, root, []int{4}, 1, 1, 1, 1)
}

func TestZip64(t *testing.T) {
	entries := []entry{{name: "data/0", data: fourOnes}}
	for i := range 1 << 16 { // more than a plain zip can count
		entries = append(entries, entry{name: strconv.Itoa(i)})
	}
	root, err := parse(torchZip(vector, entries...))
	require.NoError(t, err)
	assertTensor(t, root, []int{4}, 1, 1, 1, 1)
}

// padded is its text followed by endless zeros.
type padded string

func (p padded) ReadAt(out []byte, offset int64) (int, error) {
	clear(out)
	copy(out, p[min(offset, int64(len(p))):])
	return len(out), nil
}

func TestTensorTooLargeToHold(t *testing.T) {
	const count = maxElements + 1
	start := legacy(rebuild(storageID(count), 0, []int{count}, []int{1}), count, "")
	root, err := read(io.NewSectionReader(padded(start), 0, int64(len(start))+4*count))
	require.NoError(t, err)
	tensor, _ := root.Tensor()
	_, err = tensor.Floats()
	assert.ErrorContains(t, err, "covers more than")
}

func TestTruncation(t *testing.T) {
	for _, path := range append([]string{fixtures + "edm2-tiny-latent.pkl"}, smallFiles...) {
		contents, err := os.ReadFile(path)
		require.NoError(t, err)
		for n := len(contents) - 1; n >= 4; n -= 1 + len(contents)/400 {
			_, err := parse(string(contents[:n]))
			require.ErrorContains(t, err, "truncated", "%s cut to %d bytes", path, n)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, path := range smallFiles {
		contents, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(string(contents))
	}
	for _, tc := range refusals() {
		f.Add(tc.contents)
	}
	f.Fuzz(func(t *testing.T, contents string) {
		root, err := parse(contents)
		if err != nil {
			require.Regexp(t, "^.+$", err.Error())
			return
		}
		queue := []Value{root}
		for i := 0; i < len(queue) && len(queue) < 1000; i++ {
			v := queue[i]
			queue = append(queue, v.Items()...)
			for _, key := range v.Keys() {
				queue = append(queue, v.Get(key))
			}
			if tensor, ok := v.Tensor(); ok {
				count := 1
				for _, n := range tensor.Shape {
					count *= n
				}
				require.LessOrEqual(t, count, max(len(contents), maxBroadcast))
				if values, err := tensor.Floats(); err == nil {
					require.Len(t, values, count)
				}
			}
		}
	})
}

// FuzzLayout checks strided reading against the definition of a stride.
func FuzzLayout(f *testing.F) {
	f.Add(int8(5), int8(3), int8(4), int8(4), int8(1))
	f.Add(int8(0), int8(6), int8(4), int8(1), int8(6))
	f.Add(int8(63), int8(2), int8(1), int8(1), int8(0))
	const count = 64
	var elements []byte
	for i := range count {
		elements = append(elements, u64(i)...)
	}
	id := strings.Replace(storageID(count), "Float", "Long", 1)
	f.Fuzz(func(t *testing.T, offset, rows, cols, down, across int8) {
		shape, strides := []int{int(rows), int(cols)}, []int{int(down), int(across)}
		valid := min(offset, rows, cols, down, across) >= 0
		var want []float32
		for i := range shape[0] {
			for j := range shape[1] {
				position := int(offset) + i*strides[0] + j*strides[1]
				want, valid = append(want, float32(position)), valid && position < count
			}
		}
		root, err := parse(legacy(rebuild(id, int(offset), shape, strides), count, string(elements)))
		require.Equal(t, valid, err == nil, "error: %v", err)
		if valid {
			assertTensor(t, root, shape, want...)
		}
	})
}
