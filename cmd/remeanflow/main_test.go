package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"image/png"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/train/bench"
)

// asProgram makes the test binary act as remeanflow, for tests that signal it.
const asProgram = "REMEANFLOW_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	fixture.Main(m)
}

// tiny shrinks a recipe to a second of work.
const tiny = " --set network.width=8 --set network.depth=1 --set pretrain.batch=4 --set distill.batch=4" +
	" --set pretrain.steps=20 --set distill.steps=20 --set couple.count=32 --set couple.steps=2"

func call(t *testing.T, line string) (status int, stdout, stderr string) {
	t.Helper()
	var out, log bytes.Buffer
	status = run(t.Context(), strings.Fields(line), &out, &log)
	return status, out.String(), log.String()
}

// process is the program, behind a launcher's words if there are any.
func process(t *testing.T, launcher []string, line string) *exec.Cmd {
	t.Helper()
	program, err := os.Executable()
	require.NoError(t, err)
	words := slices.Concat(launcher, []string{program}, strings.Fields(line))
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Env = append(os.Environ(), asProgram+"=1")
	return cmd
}

func succeed(t *testing.T, line string) string {
	t.Helper()
	status, stdout, stderr := call(t, line)
	require.Zero(t, status, stderr)
	return stdout
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func array(t *testing.T, data []byte) (shape []int, values []float32) {
	t.Helper()
	a, err := npy.Open(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	values, err = a.Rows(0, a.Shape[0])
	require.NoError(t, err)
	return a.Shape, values
}

func writeArray(t *testing.T, path string, values []float32, shape ...int) {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, npy.WriteHeader(&file, npy.Float32, shape...))
	require.NoError(t, os.WriteFile(path, append(file.Bytes(), tensorfile.Bytes(values)...), 0o600))
}

func TestCommands(t *testing.T) {
	t.Chdir(t.TempDir())
	assert.Regexp(t, `Teacher, 2 steps +2 .*\nTeacher, 1 step +1 .*\nStudent, 1 step +1 `, succeed(t, "demo --out run"+tiny))
	assert.FileExists(t, "run/samples.png")

	t.Run("the stages add up to a run", testStages)
	t.Run("sample writes each form", testForms)
	t.Run("info describes each file", testInfo)
	t.Run("bad input gets one line", testBadInput)
}

func testStages(t *testing.T) {
	succeed(t, "pretrain --recipe demo --out é"+tiny)
	succeed(t, "couple --recipe run/recipe.toml --teacher é --out é")
	assert.FileExists(t, "é/pairs/manifest.json")
	succeed(t, "distill --recipe demo --teacher é --couplings é --out é"+tiny)
	for _, file := range []string{"student.safetensors", "recipe.toml"} {
		assert.Equal(t, read(t, "run/"+file), read(t, "é/"+file), file)
	}
	succeed(t, "run --recipe demo --teacher run --out given"+tiny)
	assert.Equal(t, read(t, "run/student.safetensors"), read(t, "given/student.safetensors"))
}

func testForms(t *testing.T) {
	for _, out := range []string{"x.png", "x.npy", "x.npz", "x"} {
		assert.Contains(t, succeed(t, "sample --model run --count 5 --batch 2 --class Sneaker --out "+out), "evaluations per sample: 1\n")
	}
	shape, raw := array(t, read(t, "x.npy"))
	assert.Equal(t, []int{5, 1, 28, 28}, shape)

	archive, err := zip.OpenReader("x.npz")
	require.NoError(t, err)
	defer archive.Close()
	entry := func(name string) ([]int, []float32) {
		f, err := archive.Open(name)
		require.NoError(t, err)
		data, err := io.ReadAll(f)
		require.NoError(t, err)
		return array(t, data)
	}
	shape, pixels := entry("arr_0.npy")
	assert.Equal(t, []int{5, 28, 28, 3}, shape)
	_, labels := entry("arr_1.npy")
	assert.Equal(t, []float32{7, 7, 7, 7, 7}, labels)

	single, err := png.Decode(bytes.NewReader(read(t, "x/000004.png")))
	require.NoError(t, err)
	grid, err := png.Decode(bytes.NewReader(read(t, "x.png")))
	require.NoError(t, err)
	for i, value := range raw[4*784:] {
		pixel := pixels[3*(4*784+i)]
		require.InDelta(t, min(max(127.5*(value+1), 0), 255), pixel, 0.501)
		inSingle, _, _, _ := single.At(i%28, i/28).RGBA()
		inGrid, _, _, _ := grid.At(32+i%28, 32+i/28).RGBA()
		require.EqualValues(t, pixel, inSingle>>8)
		require.EqualValues(t, pixel, inGrid>>8)
	}

	writeArray(t, "noise.npy", append(raw[:784:784], raw[:784]...), 2, 1, 28, 28)
	writeArray(t, "labels.npy", []float32{3, 3}, 2)
	succeed(t, "sample --model run --noise noise.npy --labels labels.npy --batch 2 --out y.npy")
	_, twins := array(t, read(t, "y.npy"))
	assert.Equal(t, twins[:784], twins[784:], "the same noise and label give the same image")
}

func testInfo(t *testing.T) {
	for path, want := range map[string]string{
		"run":                                    "every checksum is right",
		"run/student.safetensors":                `mlp {"width":8,"depth":1}`,
		"run/teacher.checkpoint.safetensors":     "20 steps on data",
		"run/pairs/synthetic-000000.safetensors": "x F16 [32 28 28 1]",
		"run/recipe.toml":                        "count = 32",
		"x.npy":                                  "<f4 [5 1 28 28]",
	} {
		assert.Contains(t, succeed(t, "info "+path), want)
	}
}

func testBadInput(t *testing.T) {
	student := read(t, "run/student.safetensors")
	require.NoError(t, os.WriteFile("cut.safetensors", student[:len(student)/2], 0o600))
	require.NoError(t, os.WriteFile("empty", nil, 0o600))
	require.NoError(t, disk.WriteBytes("theirs/model.safetensors", []byte("precious")))
	writeArray(t, "wild.npy", []float32{11}, 1)
	succeed(t, "pretrain --recipe demo --seed 1 --out other"+tiny)

	const sample = "sample --model run --out o.png "
	for _, tc := range []struct {
		line   string
		status int
		want   string
	}{
		{"paint", 2, `no command "paint"`},
		{"sample --model run", 2, "needs --out"},
		{sample + "--colour red", 2, "unknown flag: --colour"},
		{sample + "--count 0", 2, "--count is 0"},
		{sample + "--count many", 2, `invalid argument "many"`},
		{sample + "--count 99999999999", 2, "count is 99999999999"},
		{sample + "--class hat", 2, `no class "hat"`},
		{sample + "--solver rk4", 2, `solver is "rk4"`},
		{sample + "--guidance NaN", 2, "guidance is NaN"},
		{sample + "--guidance 2", 2, "not trained with guidance"},
		{sample + "--device 99", 1, `no device matches "99"`},
		{sample + "--noise labels.npy", 1, "labels.npy is [2]"},
		{sample + "--noise x.png", 1, "not a NumPy"},
		{sample + "--labels wild.npy", 1, "label 0 is 11"},
		{sample + "--labels labels.npy --count 3", 1, "for 2 images, not 3"},
		{"sample --model run --out o.jpg", 2, "cannot write .jpg"},
		{"sample --model run --out x --count 2", 1, `already holds "000002.png"`},
		{"sample --model run --out empty/o.png", 1, "not a directory"},
		{"sample --model absent --out o.png", 1, "absent: no such file"},
		{"sample --model cut.safetensors --out o.png", 1, "truncated"},
		{"sample --model empty --out o.png", 1, "empty"},
		{"sample --model x.png --out o.png", 1, "x.png: it is not"},
		{"sample --model x --out o.png", 1, "folder with no teacher"},
		{"pretrain --data x.png --out o", 1, "x.png is not a data set"},
		{"pretrain --out o", 2, "give --data"},
		{"pretrain --out o --steps -1", 2, "pretrain.steps is -1"},
		{"pretrain --out o --from run --arch mlp", 2, "not both"},
		{"couple --teacher run --out o --count 1 --guidance 0", 2, "guidance is 0"},
		{"run --recipe large --out o", 2, "no recipe large"},
		{"run --recipe x.png --out o", 2, "x.png: line 1"},
		{"demo --set distill.speed=1", 2, "distill.speed"},
		{"demo --out run" + tiny + " --set pretrain.steps=30", 1, "pretrain.steps was 20 and is now 30"},
		{"demo --out run" + tiny + " --set couple.count=40", 1, "couple.count was 32 and is now 40"},
		{"demo --out run" + tiny + " --seed 3", 1, "seed was 0 and is now 3"},
		{"couple --teacher run/student.safetensors --out o --count 1", 1, "is a student"},
		{"distill --teacher other --couplings run --out o", 1, "another teacher"},
		{"distill --teacher run --couplings x --out o", 1, "holds no pairs"},
		{"info", 2, "usage"},
		{"demo --out o --full x.npz", 1, "is not Fashion-MNIST"},
		{"demo --out=", 2, "needs --out"},
		{sample + "--precision bf16", 2, `precision is "bf16"`},
		{sample + "--tensor-cores yes", 2, `tensor_cores is "yes"`},
		{"demo --precision f32 --tensor-cores on", 2, "needs the precision f16"},
		{"bench --compile-only --profile", 2, "runs nothing"},
		{"sample --model run --noise noise.npy --out ./noise.npy", 2, "would replace"},
		{"export --model run --out theirs", 1, "is not one of this program's"},
		{"eval --model run --reference builtin:fashion-mnist --neighbours empty", 2, "must end in .png"},
		{"pretrain --recipe demo --out o --set network.width=8192 --set network.depth=128", 1, "too large for this device"},
	} {
		status, stdout, stderr := call(t, tc.line)
		assert.Equal(t, tc.status, status, tc.line)
		assert.Contains(t, stderr, tc.want, tc.line)
		assert.Equal(t, 1, strings.Count(stderr, "\n"), stderr)
		assert.Empty(t, stdout, tc.line)
	}
	assert.Equal(t, student, read(t, "run/student.safetensors"))
	left, _ := filepath.Glob("o[.]*")
	assert.Empty(t, left)
	assert.NoDirExists(t, "o")
}

func TestEveryCommandExplainsItself(t *testing.T) {
	for _, c := range commands() {
		assert.Contains(t, succeed(t, "--help"), c.summary)
		assert.Regexp(t, `(?s)--device.*Example:\n  remeanflow `+c.name, succeed(t, c.name+" --help"))
	}
}

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^remeanflow \S+, `+runtime.GOOS+`/\w+, build tags: \S+\n$`, succeed(t, "--version"))
}

func TestDoctor(t *testing.T) {
	assert.Regexp(t, `(?s)adapter 0: .*ok +f32 tiled +adam.*ok +f32 direct +adam.*all 2 checks passed`, succeed(t, "doctor --all-schedules --only adam"))
}

func TestBench(t *testing.T) {
	var report benchReport
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "bench --json --profile --batch 4 --only ^(matmul.*direct|mlp.(one-step|meanflow)).*f32")), &report))
	require.Len(t, report.Results, 3)
	product, step, evaluation := report.Results[0], report.Results[1], report.Results[2]
	assert.InEpsilon(t, 2*512*512*512/1e9, product.GFLOPs*product.Seconds, 1e-9)
	assert.Equal(t, 3<<20, product.Memory)
	assert.InEpsilon(t, 3.25*evaluation.GFLOPs*evaluation.Seconds, step.GFLOPs*step.Seconds, 1e-9)
	assert.True(t, slices.ContainsFunc(step.Kernels, func(k bench.Kernel) bool { return strings.HasPrefix(k.Name, "adam") }))
	assert.Contains(t, report.Networks["mlp"].Shapes, "interval.weight")
}

func TestBenchCompilesWithoutRunning(t *testing.T) {
	dir := t.TempDir()
	var report struct{ Results []map[string]json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "bench --compile-only --json --only ^mlp.meanflow.*f32 --dump "+dir)), &report))
	require.Len(t, report.Results, 1)
	number := func(key string) (n float64) {
		require.NoError(t, json.Unmarshal(report.Results[0][key], &n), key)
		return n
	}
	sources, err := filepath.Glob(filepath.Join(dir, "*.wgsl"))
	require.NoError(t, err)
	assert.Len(t, sources, int(number("shaders")))
	assert.Greater(t, number("dispatches"), number("shaders"))
	assert.Greater(t, number("bytes_moved"), number("peak_bytes"))
	assert.Greater(t, number("peak_bytes"), 20*200_000.0, "Adam's five values for each weight")
	assert.Zero(t, number("tensor_core_share"))
	assert.Contains(t, string(read(t, sources[0])), "fn main(")
}
