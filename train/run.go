package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// logEvery is the number of steps between read-backs of the metrics.
const logEvery = 100

// stateBytes is what training holds for each weight: the five sets of [gpu.Adam].
const stateBytes = 5 * 4

// errDrifted means that no rank's weights can be trusted.
var errDrifted = errors.New("the replicas have drifted apart")

// ErrDiverged means that the loss became lastingly infinite or absurd.
var ErrDiverged = errors.New("training diverged")

// A Job is a training run that writes, in Dir, NAME.checkpoint.safetensors,
// metrics.jsonl and at last the model NAME.safetensors.
type Job struct {
	Model  *model.Model // the weights to start from
	Source Source
	Settings
	Dir, Name string
	// Stage marks the job's lines in the metrics. It defaults to Name.
	Stage string

	// SaveEvery bounds the work that a crash can lose. It defaults to ten minutes,
	// or to 100 times as long as a checkpoint takes if that is less.
	SaveEvery time.Duration
	// SaveSteps, if not 0, also saves every so many steps.
	SaveSteps int
	// Ranks, if set, share each step. All run the job, on a folder that they all see. Only
	// the first writes, inspects and reports.
	Ranks *ranks.Group
	// Note, if set, is told of repairs and choices.
	Note func(string)
	// Progress, if set, is called once the settings are accepted, and after each
	// step, with the latest metrics.
	Progress func(step int, latest Metrics)
	// Inspect, if set, is shown the model every so many steps, and after the last.
	Inspect      func(ctx context.Context, step int, m *model.Model) error
	InspectEvery int
}

// ModelPath is where the finished model goes.
func (job Job) ModelPath() string { return filepath.Join(job.Dir, job.Name+".safetensors") }

// CheckpointPath is where the checkpoint goes.
func (job Job) CheckpointPath() string {
	return filepath.Join(job.Dir, job.Name+".checkpoint.safetensors")
}

// PreviousPath is where the checkpoint before that goes, until the job is finished.
func (job Job) PreviousPath() string { return filepath.Join(job.Dir, job.Name+".previous.safetensors") }

// Run trains to the end, from the checkpoint if there is one. However often it
// is killed and run again, it ends with the same bits on the same device. If ctx
// ends, it saves a checkpoint and returns the cause. Work done with other
// settings is refused, unless they differ only by having fewer steps: that work is
// continued, and its model is kept as NAME-STEPS.safetensors.
func Run(ctx context.Context, e *gpu.Engine, job Job) (err error) {
	if err := compatible(job.Model, job.Source, job.Settings); err != nil {
		return err
	}
	if need, have := stateBytes*job.Model.Size(), e.Device().Budget(); need > have { // before reading every weight
		return fmt.Errorf("the network is %w: its weights and their optimiser take %d MiB, of %d", gpu.ErrTooLarge, need>>20, have>>20)
	}
	job.Settings = job.resolve(job.Model)
	r := runner{
		Job: job, log: metricsLog{filepath.Join(job.Dir, metricsFile), cmp.Or(job.Stage, job.Name)},
		saver: saver{path: job.CheckpointPath(), previous: job.PreviousPath(), every: job.SaveEvery},
	}
	r.origin.Data = job.Source.Digest()
	if r.origin.Start, err = job.Model.Digest(ctx); err != nil {
		return err
	}
	if r.origin.Settings, err = json.Marshal(job.Settings); err != nil {
		return err
	}
	found := findings{Origin: r.origin}
	if job.Ranks.Leads() {
		unlock, err := disk.Lock(job.Dir, ".safetensors")
		if err != nil {
			return err
		}
		defer unlock()
		if err := r.survey(ctx, e, &found); err != nil {
			return err
		}
	}
	if found, err = r.agree(found); err != nil || found.Finished {
		return err
	}
	r.Arithmetic = found.Arithmetic
	if err := r.begin(ctx, e, found.Checkpoint); err != nil {
		return err
	}
	defer r.trainer.Close()
	if job.Ranks.Leads() {
		err = r.lead(ctx)
	} else {
		err = r.follow(ctx)
	}
	if err != nil {
		return err
	}
	return job.Ranks.Wait() // until the model is written
}

type runner struct {
	Job
	origin  model.Origin
	log     metricsLog
	saver   saver
	trainer *Trainer

	latest   Metrics
	extended int // the steps of the finished model that this run continues
}

// findings are what a rank is about to do, and for the first what it found in the folder.
type findings struct {
	Origin               model.Origin
	Finished, Checkpoint bool
	Arithmetic           gpu.Arithmetic
}

func (r *runner) survey(ctx context.Context, e *gpu.Engine, found *findings) (err error) {
	if found.Finished, err = r.finished(); err != nil || found.Finished {
		return err
	}
	if found.Checkpoint, err = r.saver.newest(r.note); err != nil {
		return err
	}
	var why string
	s := r.Settings
	if found.Checkpoint {
		checkpoint, err := r.open(r.CheckpointPath())
		if err != nil {
			return err
		}
		checkpoint.file.Close()
		s.Arithmetic, why = e.Continue(s.Arithmetic, checkpoint.origin.Arithmetic)
		r.note(why)
	}
	found.Arithmetic, why, err = settle(ctx, e, r.Model, r.Source, s, r.Ranks)
	r.note(why)
	return err
}

func (r *runner) note(text string) {
	if text != "" && r.Note != nil {
		r.Note(text)
	}
}

// agree returns the first rank's findings, if all have the same job.
func (r *runner) agree(own findings) (findings, error) {
	all, err := ranks.Exchange(r.Ranks, own)
	if err != nil {
		return own, err
	}
	return all[0], settings.Same(fmt.Sprint("the job of rank 0, unlike that of rank ", r.Ranks.Rank(), ","), all[0].Origin, own.Origin)
}

// open opens earlier work, if this job continues it.
func (r *runner) open(path string) (*saved, error) {
	s, err := openSaved(path)
	if err != nil {
		return nil, err
	}
	type identity struct {
		Start string `json:"the starting model"`
		Data  string `json:"the data"`
		Settings
	}
	stored := identity{s.origin.Start, s.origin.Data, s.settings}
	stored.Steps = max(stored.Steps, r.Steps)
	if err := settings.Same(path, stored, identity{r.origin.Start, r.origin.Data, r.Settings}); err != nil {
		s.file.Close()
		return nil, err
	}
	return s, nil
}

func (r *runner) finished() (bool, error) {
	if !disk.Exists(r.ModelPath()) {
		return false, nil
	}
	s, err := r.open(r.ModelPath())
	if err != nil {
		return false, err
	}
	s.file.Close()
	if s.origin.Steps == r.Steps {
		r.report(r.Steps)
		return true, nil
	}
	if !disk.Exists(r.CheckpointPath()) {
		return false, fmt.Errorf("%s cannot be extended without %s", r.ModelPath(), r.CheckpointPath())
	}
	r.extended = s.origin.Steps
	return false, nil
}

// begin makes the trainer, in the state of the checkpoint if there is one.
func (r *runner) begin(ctx context.Context, e *gpu.Engine, resume bool) (err error) {
	resolved := r.Settings
	var checkpoint *saved
	if resume {
		if checkpoint, err = r.open(r.CheckpointPath()); err != nil {
			return err
		}
		defer checkpoint.file.Close()
		if r.saver.step = checkpoint.origin.Steps; checkpoint.progress.Ranks == r.Ranks.Size() {
			resolved.MicroBatch = checkpoint.progress.MicroBatch
		}
	}
	if r.trainer, err = newReplica(ctx, e, r.Model, r.Source, resolved, r.Ranks); err != nil {
		return err
	}
	if checkpoint != nil {
		if err = r.trainer.restore(checkpoint); err != nil {
			r.trainer.Close()
		}
	}
	return err
}
