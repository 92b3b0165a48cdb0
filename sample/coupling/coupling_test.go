package coupling

import (
	"bytes"
	"context"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/random"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

// drift moves everything by a weight, so that x = z − weight.
type drift struct{}

func (drift) Family() string    { return "drift" }
func (drift) Rate(bool) float64 { return 0.01 }
func (drift) Check() error      { return nil }

func (drift) Velocity(w model.Weights, in model.Input) *gpu.Tensor {
	return w.Param("weight", model.Normal(1), 1).Broadcast(in.Z.Shape()...)
}

const count = 2*maxShard + 100

func newJob(t *testing.T, teacherSeed uint64) Job {
	t.Helper()
	m, err := model.New(drift{}, model.Description{
		Geometry: model.Geometry{Height: 1, Width: 2, Channels: 2}, Classes: []string{"a", "b", "c"},
		Encoding: model.Pixels(), Path: model.Path{Start: 1},
	}, teacherSeed)
	require.NoError(t, err)
	job := Job{Teacher: m, Dir: t.TempDir(), Count: count, Seed: 9, Steps: 1}
	return job
}

func shardPath(dir string, index int) string {
	return shard{dir: dir, kind: Synthetic, index: index}.path()
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	store, err := Open(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

func generate(t *testing.T, job Job) (shards [3][]byte) {
	t.Helper()
	_, err := Generate(t.Context(), gputest.Engine(t), job)
	require.NoError(t, err)
	for i := range shards {
		shards[i], _ = os.ReadFile(shardPath(job.Dir, i))
	}
	return shards
}

func TestPairsBelongToTheirNoise(t *testing.T) {
	job := newJob(t, 0)
	generate(t, job)
	store := open(t, job.Dir)
	require.NoError(t, store.Manifest.CheckTeacher(t.Context(), job.Dir, job.Teacher))

	var moves []float64
	for _, i := range []int{0, 1, maxShard - 1, maxShard, count - 1} {
		x := make([]float32, 4)
		label, err := store.Example(i, 0, x)
		require.NoError(t, err)
		assert.Equal(t, i%3, label)
		for j, z := range (random.Key{Seed: store.NoiseSeed(), Purpose: random.PairNoise, Index: uint64(i)}).Normal(0) {
			moves = append(moves, z-float64(x[j]))
			assert.InDelta(t, moves[0], moves[len(moves)-1], 0x1p-8, "float16 rounds values below 8 by at most 2⁻⁹")
		}
	}
}

func TestAnyHistoryGivesTheSameBytes(t *testing.T) {
	want := generate(t, newJob(t, 0))

	job := newJob(t, 0)
	job.Count, job.Batch = 500, 77
	generate(t, job)

	job.Count, job.Batch = count, 1000
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	job.Progress = func(done, _ int) {
		if done > maxShard {
			cancel()
		}
	}
	_, err := Generate(ctx, gputest.Engine(t), job)
	require.ErrorIs(t, err, context.Canceled)
	_, err = Open(t.Context(), job.Dir)
	assert.ErrorContains(t, err, "has 2024 of", "an interrupted job keeps its part of a shard")

	job.Progress, job.Count = nil, 300
	generate(t, job)
	store, err := Open(t.Context(), job.Dir)
	require.NoError(t, err, "a count that was too high can be taken back")
	store.Close()

	job.Count = count
	assert.Equal(t, want, generate(t, job))
}

func TestDamageIsNamedAndMended(t *testing.T) {
	job := newJob(t, 0)
	want := generate(t, job)
	flipped := append([]byte{}, want[1]...)
	flipped[len(flipped)-5] ^= 1
	for name, contents := range map[string][]byte{"a flipped bit": flipped, "truncated": want[1][:999], "another shard": want[0]} {
		require.NoError(t, os.WriteFile(shardPath(job.Dir, 1), contents, 0o600))
		_, err := Open(t.Context(), job.Dir)
		assert.ErrorContains(t, err, filepath.Base(shardPath("", 1)), name)

		var notes []string
		job.Note = func(note string) { notes = append(notes, note) }
		assert.Equal(t, want, generate(t, job), name)
		require.Len(t, notes, 1, name)
		assert.Contains(t, notes[0], shardPath(job.Dir, 1))
	}
}

func TestAFolderIsProtected(t *testing.T) {
	job := newJob(t, 0)
	job.Count = 10
	generate(t, job)

	wider := newJob(t, 0).Teacher
	wider.Geometry.Width++
	for want, change := range map[string]func(*Job){
		"steps was 1 and is now 2": func(j *Job) { j.Steps = 2 },
		"seed was 9 and is now 1":  func(j *Job) { j.Seed = 1 },
		"another teacher":          func(j *Job) { j.Teacher = newJob(t, 1).Teacher },
		"width was 2 and is now 3": func(j *Job) { j.Teacher = wider },
	} {
		other := job
		change(&other)
		_, err := Generate(t.Context(), gputest.Engine(t), other)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, open(t, job.Dir).Manifest.CheckTeacher(t.Context(), job.Dir, wider), "are 2×1×2, and the teacher is for 2×1×3")
}

func TestSharesAddUpToTheWhole(t *testing.T) {
	job := newJob(t, 0)
	job.Share = Share{1, 2}
	part := generate(t, job)
	assert.Nil(t, part[0])
	assert.NotNil(t, part[1])
	_, err := Open(t.Context(), job.Dir)
	assert.ErrorContains(t, err, "synthetic-000000.safetensors is the first shard that lacks")

	job.Share.I = 0
	assert.Equal(t, generate(t, newJob(t, 0)), generate(t, job))
}

func TestAJobPassesOverAHeldShardAndThenFinishesIt(t *testing.T) {
	job := newJob(t, 0)
	release, err := disk.Claim(shardPath(job.Dir, 0))
	require.NoError(t, err)
	waited := false
	job.Note = func(note string) {
		assert.Contains(t, note, "waiting for another job")
		assert.NoFileExists(t, shardPath(job.Dir, 0))
		assert.FileExists(t, shardPath(job.Dir, 2))
		waited = true
		release() // as if its holder had died
	}
	assert.Equal(t, generate(t, newJob(t, 0)), generate(t, job))
	assert.True(t, waited)
}

// ramps are images whose values are their number, negative when mirrored.
type ramps int

func (r ramps) Len() int       { return int(r) }
func (ramps) Digest() string   { return "ramps" }
func (ramps) Label(i int) int  { return min(i, 2) }
func (ramps) HasMirrors() bool { return true }

func (ramps) Image(i int, mirrored bool, x []float32) error {
	for j := range x {
		if x[j] = float32(i + 1); mirrored {
			x[j] = -x[j]
		}
	}
	return nil
}

func pair(t *testing.T, s *Store, i int) (x, z []float32, label, place int) {
	t.Helper()
	x, z = make([]float32, 4), make([]float32, 4)
	label, err := s.Example(i, 0, x)
	require.NoError(t, err)
	place, err = s.Noise(i, z)
	require.NoError(t, err)
	return x, z, label, place
}

func TestAMixtureOfPairs(t *testing.T) {
	job := newJob(t, 0)
	job.Count, job.Real, job.Images, job.FollowData = 10, 10, ramps(5), true
	generate(t, job)
	store := open(t, job.Dir)
	weight, err := job.Teacher.Weight("weight")
	require.NoError(t, err)

	var labels [3]int
	var images []float32
	for i := range store.Len() {
		x, z, label, place := pair(t, store, i)
		if i < job.Count {
			assert.Equal(t, i, place)
			labels[label]++
			continue
		}
		assert.Equal(t, -1, place)
		assert.InDelta(t, x[0]+weight[0], z[0], 0x1p-8)
		assert.Equal(t, ramps(0).Label(int(max(x[0], -x[0]))-1), label)
		images = append(images, x[0])
	}
	assert.Equal(t, [3]int{2, 2, 6}, labels)
	assert.ElementsMatch(t, []float32{1, 2, 3, 4, 5, -1, -2, -3, -4, -5}, images)

	job.Real++
	_, err = job.Check(t.Context())
	assert.ErrorContains(t, err, "at most 10 real pairs")
}

func writeArray(t *testing.T, values []float32, shape ...int) (path string) {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, npy.WriteHeader(&file, npy.Float32, shape...))
	path = filepath.Join(t.TempDir(), "a.npy")
	require.NoError(t, os.WriteFile(path, append(file.Bytes(), tensorfile.Bytes(values)...), 0o600))
	return path
}

func TestImportAndDropTheLongest(t *testing.T) {
	job := newJob(t, 0)
	var images []float32
	for _, length := range []float32{3, 1, 5, 3, 2} {
		images = append(images, length, 0.25, 0.5, 0.75)
	}
	files := Files{writeArray(t, images, 5, 2, 1, 2), writeArray(t, make([]float32, 20), 5, 1, 2, 2), writeArray(t, []float32{0, 1, 2, 0, 1}, 5)}
	arrays, err := files.Open(t.Context(), job.Teacher.Description)
	require.NoError(t, err)
	defer arrays.Close()
	job.Count, job.Import = 0, arrays
	generate(t, job)

	store := open(t, job.Dir)
	whole := store.Digest()
	require.NoError(t, store.DropLongest(0.4))
	assert.NotEqual(t, whole, store.Digest())
	require.Equal(t, 3, store.Len())
	for i, want := range []struct {
		length float32
		label  int
	}{{1, 1}, {3, 0}, {2, 1}} {
		x, _, label, _ := pair(t, store, i)
		assert.Equal(t, []float32{want.length, 0.5, 0.25, 0.75}, x, "channels move last")
		assert.Equal(t, want.label, label)
	}

	images[6] = float32(math.Inf(1))
	for want, bad := range map[string]Files{
		"give their noise with --noise": {Images: files.Images},
		"row 1 holds +Inf":              {writeArray(t, images, 5, 2, 1, 2), files.Noise, files.Labels},
		"this teacher needs [5,2,1,2]":  {writeArray(t, images, 5, 4), files.Noise, files.Labels},
		"label 4 is 7":                  {files.Images, files.Noise, writeArray(t, []float32{0, 1, 2, 0, 7}, 5)},
	} {
		_, err := bad.Open(t.Context(), job.Teacher.Description)
		assert.ErrorContains(t, err, want)
	}
}
