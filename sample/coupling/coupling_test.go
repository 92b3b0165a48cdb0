package coupling

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/random"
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
	job := Job{Teacher: m, Dir: t.TempDir(), Count: count, Seed: 9}
	job.Steps = 1
	return job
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
	store, err := Open(t.Context(), job.Dir)
	require.NoError(t, err)
	defer store.Close()
	require.NoError(t, store.CheckTeacher(t.Context(), job.Teacher))
	assert.ErrorContains(t, store.CheckTeacher(t.Context(), newJob(t, 1).Teacher), "another teacher")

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
	job.Progress = func(p Progress) {
		if p.Done > maxShard {
			cancel()
		}
	}
	_, err := Generate(ctx, gputest.Engine(t), job)
	require.ErrorIs(t, err, context.Canceled)
	_, err = Open(t.Context(), job.Dir)
	assert.ErrorContains(t, err, "stop at 9192 of", "an interrupted job keeps its part of a shard")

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

		var damage []error
		job.Progress = func(p Progress) {
			if p.Damage != nil {
				damage = append(damage, p.Damage)
			}
		}
		assert.Equal(t, want, generate(t, job), name)
		assert.Len(t, damage, 1, name)
	}
}

func TestAFolderIsProtected(t *testing.T) {
	job := newJob(t, 0)
	job.Count = 10
	generate(t, job)

	other := job
	other.Steps = 2
	_, err := Generate(t.Context(), gputest.Engine(t), other)
	assert.ErrorContains(t, err, "steps was 1 and is now 2")

	unlock, err := disk.Lock(job.Dir, ".safetensors")
	require.NoError(t, err)
	defer unlock()
	_, err = Generate(t.Context(), gputest.Engine(t), job)
	assert.ErrorContains(t, err, "another job")
}
