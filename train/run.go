package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// logEvery is the number of steps between read-backs of the metrics.
const logEvery = 100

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

// Run trains to the end, from the checkpoint if there is one. However often it
// is killed and run again, it ends with the same bits on the same device. If ctx
// ends, it saves a checkpoint and returns the cause. Work done with other
// settings is refused, unless they differ only by having fewer steps: that work is
// continued, and its model is kept as NAME-STEPS.safetensors.
func Run(ctx context.Context, e *gpu.Engine, job Job) error {
	if err := compatible(job.Model, job.Source, job.Settings); err != nil {
		return err
	}
	job.Settings = job.resolve(job.Model)
	unlock, err := disk.Lock(job.Dir, ".safetensors")
	if err != nil {
		return err
	}
	defer unlock()

	r := runner{Job: job, log: metricsLog{filepath.Join(job.Dir, metricsFile), cmp.Or(job.Stage, job.Name)}}
	r.origin.Data = job.Source.Digest()
	if r.origin.Start, err = job.Model.Digest(ctx); err != nil {
		return err
	}
	if r.origin.Settings, err = json.Marshal(job.Settings); err != nil {
		return err
	}
	if finished, err := r.finished(); err != nil || finished {
		return err
	}
	if err := r.begin(ctx, e); err != nil {
		return err
	}
	defer r.trainer.Close()
	return r.loop(ctx)
}

type runner struct {
	Job
	origin  model.Origin
	log     metricsLog
	trainer *Trainer

	latest    Metrics
	extended  int // the steps of the finished model that this run continues
	savedStep int
	due       time.Time // of the next checkpoint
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
func (r *runner) begin(ctx context.Context, e *gpu.Engine) (err error) {
	resolved := r.Settings
	var checkpoint *saved
	if disk.Exists(r.CheckpointPath()) {
		if checkpoint, err = r.open(r.CheckpointPath()); err != nil {
			return err
		}
		defer checkpoint.file.Close()
		resolved.MicroBatch, r.savedStep = checkpoint.progress.MicroBatch, checkpoint.origin.Steps
	}
	if r.trainer, err = New(ctx, e, r.Model, r.Source, resolved); err != nil {
		return err
	}
	if checkpoint != nil {
		err = r.trainer.restore(checkpoint)
	}
	if err == nil {
		err = r.log.rewind(r.savedStep)
	}
	if err != nil {
		r.trainer.Close()
	}
	return err
}

func (r *runner) loop(ctx context.Context) error {
	t := r.trainer
	steady := context.WithoutCancel(ctx) // saving is never interrupted
	r.due = time.Now().Add(cmp.Or(r.SaveEvery, minSaveEvery))
	r.report(t.step)
	for t.step < r.Steps {
		if err := t.Step(ctx); err != nil {
			return cmp.Or(r.save(steady), err)
		}
		err := r.inspect(ctx)
		switch {
		case errors.Is(err, ErrDiverged):
		case err != nil:
			return cmp.Or(r.save(steady), err)
		case t.step == r.Steps || time.Now().After(r.due):
			err = r.save(steady)
		case t.step%logEvery == 0:
			err = r.record(steady)
		}
		if err != nil {
			return err
		}
		r.report(t.step)
	}
	if r.extended > 0 { // pairs or a student may have been built on the shorter run's model
		kept := filepath.Join(r.Dir, fmt.Sprintf("%s-%d.safetensors", r.Name, r.extended))
		if err := os.Rename(r.ModelPath(), kept); err != nil {
			return disk.Describe("write", kept, err)
		}
	}
	return t.trained(steady, r.origin).Save(r.ModelPath())
}

// inspect shows only weights that work. Others are dealt with when they are saved.
func (r *runner) inspect(ctx context.Context) error {
	t := r.trainer
	if r.Inspect == nil || t.step < r.Steps && t.step%max(r.InspectEvery, 1) != 0 {
		return nil
	}
	if err := r.record(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if healthy, err := t.healthy(ctx); err != nil || !healthy {
		return err
	}
	return r.Inspect(ctx, t.step, t.trained(ctx, r.origin))
}

func (r *runner) report(step int) {
	if r.Progress != nil {
		r.Progress(step, r.latest)
	}
}

// record logs the metrics, and stops a run that has diverged.
func (r *runner) record(ctx context.Context) (err error) {
	if r.latest.Step == r.trainer.step {
		return nil
	}
	if r.latest, err = r.trainer.Metrics(ctx); err != nil {
		return err
	}
	if err := r.log.add(r.latest); err != nil {
		return err
	}
	if r.latest.diverged() {
		return r.divergence()
	}
	return nil
}

// Bounds on the default time between checkpoints.
const (
	minSaveEvery = 10 * time.Second
	maxSaveEvery = 10 * time.Minute
)

// save replaces the checkpoint, but only with weights that still work.
func (r *runner) save(ctx context.Context) error {
	if r.trainer.step == r.savedStep {
		return nil
	}
	if err := r.record(ctx); err != nil {
		return err
	}
	start := time.Now()
	if healthy, err := r.trainer.healthy(ctx); err != nil {
		return err
	} else if !healthy {
		return r.divergence()
	}
	if err := r.trainer.saveCheckpoint(ctx, r.CheckpointPath(), r.origin); err != nil {
		return err
	}
	r.savedStep = r.trainer.step
	r.due = time.Now().Add(cmp.Or(r.SaveEvery, min(max(100*time.Since(start), minSaveEvery), maxSaveEvery)))
	return nil
}

func (r *runner) divergence() error {
	kept := "no checkpoint was written"
	if r.savedStep > 0 {
		kept = fmt.Sprintf("%s holds the healthy step %d", r.CheckpointPath(), r.savedStep)
	}
	return fmt.Errorf("%w by step %d, with %d steps skipped; %s; try a lower rate", ErrDiverged, r.trainer.step, r.latest.Skipped, kept)
}
