package pickle

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fixtures = "../../testdata/"

var checkpoints = []string{
	"testdata/checkpoint-zip.pt", "testdata/checkpoint-legacy.pt",
	"testdata/checkpoint-protocol2.pkl", "testdata/checkpoint-protocol5.pkl",
}

func open(t *testing.T, path string) Value {
	t.Helper()
	f, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(f.Close)
	return f.Root
}

func floats(t *testing.T, v Value) (shape []int, values []float32) {
	t.Helper()
	tensor, ok := v.Tensor()
	require.True(t, ok, "not a tensor")
	values, err := tensor.Floats()
	require.NoError(t, err)
	return tensor.Shape, values
}

func assertTensor(t *testing.T, v Value, wantShape []int, want ...float32) {
	t.Helper()
	for range 2 { // each call gives a slice of its own
		shape, values := floats(t, v)
		assert.Equal(t, wantShape, shape)
		assert.Equal(t, append([]float32{}, want...), values)
		clear(shape)
		clear(values)
	}
}

// some turns an accessor's result into a pointer, which is nil if it said no.
func some[T any](value T, ok bool) *T {
	if !ok {
		return nil
	}
	return &value
}

func TestTorchContainers(t *testing.T) {
	var b, transposed []float32
	for i := range 24 {
		b, transposed = append(b, float32(i)/4), append(transposed, float32(i%4*6+i/4)/4)
	}
	for _, name := range []string{"tensors-zip.pt", "tensors-legacy.pth"} {
		t.Run(name, func(t *testing.T) {
			root := open(t, fixtures+"formats/"+name)
			assertTensor(t, root.Get("f32"), []int{2, 3, 4}, b...)
			assertTensor(t, root.Get("transposed"), []int{6, 4}, transposed...)
			assertTensor(t, root.Get("slice"), []int{3, 4}, b[5:17]...)
			assertTensor(t, root.Get("scalar_i64"), []int{}, 7)
			assertTensor(t, root.Get("parameter"), []int{4}, b[:4]...)
			for _, key := range []string{"f16", "bf16", "f64"} {
				assertTensor(t, root.Get(key), []int{24}, b...)
			}
		})
	}
}

func TestTrainingCheckpoint(t *testing.T) {
	for _, path := range checkpoints {
		t.Run(filepath.Base(path), func(t *testing.T) {
			root := open(t, path)
			assert.Equal(t, []string{"weight", "bias"}, root.Get("ema").Keys(), "_metadata is not an entry")
			assertTensor(t, root.Get("ema").Get("weight"), []int{2, 3}, 0, 1, 2, 3, 4, 5)
			assert.Empty(t, root.Get("opt").Get("state").Keys(), "its keys are integers")
			betas := root.Get("opt").Get("param_groups").Items()[0].Get("betas").Items()
			assert.Equal(t, new(0.999), some(betas[1].Float()))

			args := root.Get("args")
			assert.Equal(t, "Namespace", args.Class())
			assert.Equal(t, []string{"model", "seed", "lr", "resume", "amp"}, args.Keys())
			assert.Equal(t, new("SiT-XL/2"), some(args.Get("model").Text()))
			assert.Equal(t, new(-1<<40), some(args.Get("seed").Int()))
			assert.Equal(t, new(-0x1p40), some(args.Get("seed").Float()))
			assert.Nil(t, some(args.Get("lr").Int()))
			assert.Equal(t, new(true), some(args.Get("amp").Bool()))
			assert.False(t, args.Get("resume").Exists())

			assert.Equal(t, "MSELoss", root.Get("loss").Class())
			assert.Len(t, root.Get("clutter").Items(), 7)
			assert.Equal(t, new("loop"), some(root.Get("cycle").Get("self").Get("self").Get("name").Text()))

			assertTensor(t, root.Get("permuted"), []int{2, 2, 3}, 1, 5, 9, 13, 17, 21, 3, 7, 11, 15, 19, 23)
			assertTensor(t, root.Get("expanded"), []int{3, 2}, 1, 2, 1, 2, 1, 2)
			assertTensor(t, root.Get("empty"), []int{0, 3})
			assertTensor(t, root.Get("i32"), []int{2}, -3, 4)
			assertTensor(t, root.Get("u8"), []int{2}, 0, 255)
			assertTensor(t, root.Get("rows"), []int{2, 3}, 0, 1, 2, 3, 4, 5)
			assertTensor(t, root.Get("columns"), []int{2, 3}, 0, 1, 2, 3, 4, 5)
			assert.Nil(t, some(root.Get("big_endian").Tensor()))
			assert.Nil(t, some(root.Get("words").Tensor()))

			mask, ok := root.Get("mask").Tensor()
			require.True(t, ok)
			_, err := mask.Floats()
			assert.EqualError(t, err, "tensors of type BOOL are not supported")
		})
	}
}

// magnitude counts the tensors of a dict, and sums their absolute values.
func magnitude(t *testing.T, dict Value) (tensors int, sum float64) {
	for _, key := range dict.Keys() {
		_, values := floats(t, dict.Get(key))
		for _, x := range values {
			sum += math.Abs(float64(x))
		}
	}
	return len(dict.Keys()), sum
}

// The expected counts and sums here and below are PyTorch's.
func TestStateDict(t *testing.T) {
	root := open(t, fixtures+"sit-tiny.pt")
	assert.Equal(t, []string{"pos_embed", "x_embedder.proj.weight"}, root.Keys()[:2])
	tensors, sum := magnitude(t, root)
	assert.Equal(t, 42, tensors)
	assert.InEpsilon(t, 16029.76691831075, sum, 1e-12)
}

func TestSnapshot(t *testing.T) {
	for _, tc := range []struct {
		file, encoder, firstBlock string
		side, tensors             int
		sum                       float64
	}{
		{"edm2-tiny.pkl", "StandardRGBEncoder", "16x16_conv", 16, 63, 146722.3564977646},
		{"edm2-tiny-latent.pkl", "StabilityVAEEncoder", "8x8_conv", 8, 53, 13484.971009254456},
	} {
		t.Run(tc.file, func(t *testing.T) {
			root := open(t, fixtures+tc.file)
			net := root.Get("ema")
			assert.Equal(t, tc.encoder, root.Get("encoder").Class())
			assert.Equal(t, "Precond", net.Class())
			assert.Equal(t, &tc.side, some(net.Get("img_resolution").Int()))
			enc := net.Get("_modules").Get("unet").Get("_modules").Get("enc")
			assert.Equal(t, "ModuleDict", enc.Class())
			assert.Equal(t, tc.firstBlock, enc.Get("_modules").Keys()[0])

			tensors, sum := 0, 0.0
			for modules := []Value{net}; len(modules) > 0; modules = modules[1:] {
				for _, kind := range []string{"_parameters", "_buffers"} {
					n, s := magnitude(t, modules[0].Get(kind))
					tensors, sum = tensors+n, sum+s
				}
				children := modules[0].Get("_modules")
				for _, name := range children.Keys() {
					modules = append(modules, children.Get(name))
				}
			}
			assert.Equal(t, tc.tensors, tensors)
			assert.InEpsilon(t, tc.sum, sum, 1e-12)
		})
	}
}

func TestNumPyArrays(t *testing.T) {
	scale := open(t, fixtures+"edm2-tiny-latent.pkl").Get("encoder").Get("scale")
	assertTensor(t, scale, []int{4}, 0.11990407, 0.10822511, 0.13477089, 0.15243903)

	stats := open(t, fixtures+"formats/edm2-stats.pkl")
	assert.Equal(t, new(200), some(stats.Get("num_images").Int()))
	shape, sigma := floats(t, stats.Get("fid").Get("sigma"))
	assert.Equal(t, []int{64, 64}, shape)
	assert.Equal(t, float32(0.05207977223872699), sigma[1*64+2])
}

func TestAbsentValue(t *testing.T) {
	v := Value{}.Get("a").Get("b")
	assert.False(t, v.Exists())
	assert.Empty(t, v.Keys())
	assert.Empty(t, v.Items())
	assert.Empty(t, v.Class())
	assert.Nil(t, some(v.Int()))
	assert.Nil(t, some(v.Float()))
	assert.Nil(t, some(v.Bool()))
	assert.Nil(t, some(v.Text()))
	assert.Nil(t, some(v.Tensor()))
}

func TestOpenNamesThePath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.pt")
	_, err := Open(path)
	assert.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.WriteFile(path, []byte("<html>"), 0o666))
	_, err = Open(path)
	assert.ErrorIs(t, err, ErrForeign)
	assert.EqualError(t, err, "read "+path+": it is not a pickle or a PyTorch file")
}

func TestElementsStayOnDisk(t *testing.T) {
	const count = 1 << 21
	id, elements := storageID(count), strings.Repeat("\x00", 4*(count-1))+one
	tensor := func(storage string) string { return rebuild(storage, 0, []int{count}, []int{1}) }
	for name, contents := range map[string]string{
		"zip":      torchZip(tensor(id), entry{name: "data/0", data: elements}),
		"legacy":   legacy(tensor(id), count, elements),
		"snapshot": pickled(tensor(embedded(legacy(id, count, elements)))),
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			root, err := parse(contents)
			runtime.ReadMemStats(&after)
			require.NoError(t, err)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(elements)/8))
			_, values := floats(t, root)
			assert.Equal(t, []float32{0, 1}, values[count-2:])
		})
	}
}
