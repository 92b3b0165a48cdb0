package train

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
	"github.com/remeanflow/remeanflow/model"
)

func newJob(t *testing.T, steps int) Job {
	t.Helper()
	return Job{Model: newStudent(t), Source: new(twoTones), Settings: quick(steps), Dir: t.TempDir(), Name: "student"}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func savedStep(t *testing.T, job Job) int {
	t.Helper()
	s, err := openSaved(job.CheckpointPath())
	require.NoError(t, err)
	defer s.file.Close()
	return s.origin.Steps
}

// runUntil interrupts a job after a step.
func runUntil(t *testing.T, job Job, last int) error {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	job.Progress = func(step int, _ Metrics) {
		if step == last {
			cancel()
		}
	}
	return Run(ctx, gputest.Engine(t), job)
}

func TestInterruptionsChangeNothing(t *testing.T) {
	whole, broken := newJob(t, 120), newJob(t, 120)
	require.NoError(t, Run(t.Context(), gputest.Engine(t), whole))

	require.ErrorIs(t, runUntil(t, broken, 7), context.Canceled)
	assert.Equal(t, 7, savedStep(t, broken))
	early := read(t, broken.CheckpointPath())
	require.ErrorIs(t, runUntil(t, broken, 110), context.Canceled)

	// As after a crash: the log is ahead of the checkpoint, and ends in mid-line.
	log := filepath.Join(broken.Dir, "metrics.jsonl")
	require.NoError(t, os.WriteFile(broken.CheckpointPath(), []byte(early), 0o600))
	require.NoError(t, os.WriteFile(log, []byte(read(t, log)+`{"stage":"stu`), 0o600))
	require.NoError(t, Run(t.Context(), gputest.Engine(t), broken))

	assert.Equal(t, read(t, whole.ModelPath()), read(t, broken.ModelPath()))
	assert.Equal(t, read(t, whole.CheckpointPath()), read(t, broken.CheckpointPath()))
	assert.Equal(t, 1, strings.Count(read(t, log), `"step":100,`))
	assert.NotContains(t, read(t, log), `"step":110,`)
}

func TestOnlyMoreStepsMayChange(t *testing.T) {
	job, e := newJob(t, 5), gputest.Engine(t)
	require.NoError(t, Run(t.Context(), e, job))
	finished := read(t, job.ModelPath())

	for want, change := range map[string]func(*Job){
		"rate was 0.01 and is now 0.02": func(j *Job) { j.Rate = 0.02 },
		"steps was 5 and is now 4":      func(j *Job) { j.Steps = 4 },
		"seed was 0 and is now 1":       func(j *Job) { j.Seed = 1 },
	} {
		changed := job
		change(&changed)
		assert.ErrorContains(t, Run(t.Context(), e, changed), want)
	}
	assert.Equal(t, finished, read(t, job.ModelPath()))

	job.Steps = 9
	require.NoError(t, Run(t.Context(), e, job))
	assert.Equal(t, 9, savedStep(t, job))
	assert.NotEqual(t, finished, read(t, job.ModelPath()))
	assert.Equal(t, finished, read(t, filepath.Join(job.Dir, "student-5.safetensors")))
}

func TestDivergenceKeepsTheLastHealthyCheckpoint(t *testing.T) {
	job := newJob(t, 1000)
	require.ErrorIs(t, runUntil(t, job, 10), context.Canceled)
	healthy := read(t, job.CheckpointPath())

	job.Source = &twoTones{poison: func(read int) bool { return read > 40 }}
	err := Run(t.Context(), gputest.Engine(t), job)
	require.ErrorIs(t, err, ErrDiverged)
	assert.ErrorContains(t, err, "healthy step 10")
	assert.Equal(t, healthy, read(t, job.CheckpointPath()))
	assert.NoFileExists(t, job.ModelPath())
}

// The first step's own loss is finite, and it ruins the weights: they overflow, or stay
// finite but absurd.
func TestRuinedWeightsAreNeverSaved(t *testing.T) {
	for _, rate := range []float64{1e30, 1e5} {
		for _, intervalEvery := range []int{4, 1} {
			job := newJob(t, 50)
			job.Rate, job.IntervalEvery, job.SaveEvery = rate, intervalEvery, time.Nanosecond
			assert.ErrorIs(t, Run(t.Context(), gputest.Engine(t), job), ErrDiverged, "rate %g", rate)
			assert.NoFileExists(t, job.CheckpointPath(), "rate %g", rate)
		}
	}
}

// unreadable fails for one row of the run, as a damaged image does.
type unreadable struct {
	twoTones
	visit uint64
}

func (s *unreadable) Example(i int, visit uint64, x []float32) (int, error) {
	if visit == s.visit {
		return 0, os.ErrInvalid
	}
	return s.twoTones.Example(i, visit, x)
}

func TestAnUnreadableImageLosesNoSteps(t *testing.T) {
	job := newJob(t, 50)
	job.Source = &unreadable{visit: 12*8 + 3}
	require.ErrorIs(t, Run(t.Context(), gputest.Engine(t), job), os.ErrInvalid)
	assert.Equal(t, 12, savedStep(t, job))
}

func TestADamagedCheckpointFallsBackToTheOneBefore(t *testing.T) {
	whole := newJob(t, 30)
	require.NoError(t, Run(t.Context(), gputest.Engine(t), whole))
	for name, damage := range map[string]func([]byte) []byte{
		"truncated":     func(b []byte) []byte { return b[:len(b)/2] },
		"a flipped bit": func(b []byte) []byte { b[len(b)-9] ^= 1; return b },
		"its header":    func(b []byte) []byte { return bytes.Replace(b, []byte("0.01"), []byte("0.03"), 1) },
	} {
		job, said := newJob(t, 30), ""
		job.SaveSteps, job.Note = 10, func(note string) { said = note }
		require.ErrorIs(t, runUntil(t, job, 14), context.Canceled)
		require.NoError(t, os.WriteFile(job.CheckpointPath(), damage([]byte(read(t, job.CheckpointPath()))), 0o600))

		first := -1
		job.Progress = func(step int, _ Metrics) {
			if first < 0 {
				first = step
			}
		}
		require.NoError(t, Run(t.Context(), gputest.Engine(t), job), name)
		assert.Equal(t, 10, first, name)
		assert.Contains(t, said, "resuming from the checkpoint before it", name)
		assert.Equal(t, read(t, whole.ModelPath()), read(t, job.ModelPath()), name)
		assert.NoFileExists(t, job.PreviousPath())
	}
}

func TestAFailedWriteIsReportedAndLeavesTheCheckpointWhole(t *testing.T) {
	job := newJob(t, 30)
	require.ErrorIs(t, runUntil(t, job, 5), context.Canceled)
	before := read(t, job.CheckpointPath())

	snap, err := trainFor(t, job.Model, job.Source, job.Settings, 6).snapshot(t.Context(), model.Origin{})
	require.NoError(t, err)
	snap.tensors["zz"] = tensorfile.Floats([]int{1}, func() ([]float32, error) { return nil, syscall.ENOSPC })
	s := saver{path: job.CheckpointPath(), previous: job.PreviousPath()}
	require.NoError(t, s.write(6, snap, time.Now()), "it goes on in the background")
	require.Eventually(t, func() bool { _, err = s.due(); return err != nil }, time.Minute, time.Millisecond)
	assert.ErrorIs(t, err, syscall.ENOSPC)
	assert.Equal(t, before, read(t, job.CheckpointPath()))
}
