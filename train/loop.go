package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
)

func (r *runner) follow(ctx context.Context) (err error) {
	for err == nil && r.trainer.step < r.Steps {
		err = r.trainer.Step(ctx)
	}
	return err
}

func (r *runner) lead(ctx context.Context) error {
	t := r.trainer
	if err := r.log.rewind(t.step); err != nil {
		return err
	}
	steady := context.WithoutCancel(ctx) // saving is never interrupted
	r.saver.last = time.Now()
	var err error
	if r.report(t.step); t.step == r.Steps { // it was stopped while looking at the result
		err = r.inspect(ctx)
	}
	for err == nil && t.step < r.Steps {
		if err = r.advance(ctx); err == nil {
			r.report(t.step)
		}
	}
	if !errors.Is(err, ErrDiverged) && !errors.Is(err, errDrifted) {
		err = cmp.Or(r.save(steady), err)
	}
	if err := cmp.Or(r.saver.wait(), err); err != nil {
		return err
	}
	if r.extended > 0 { // pairs or a student may have been built on the shorter run's model
		kept := filepath.Join(r.Dir, fmt.Sprintf("%s-%d.safetensors", r.Name, r.extended))
		if err := os.Rename(r.ModelPath(), kept); err != nil {
			return disk.Describe("write", kept, err)
		}
	}
	if err := t.trained(steady, r.origin).Save(r.ModelPath()); err != nil {
		return err
	}
	_ = os.Remove(r.PreviousPath()) // it only takes room now
	return nil
}

// advance takes a step, and whatever is due after it.
func (r *runner) advance(ctx context.Context) error {
	t, steady := r.trainer, context.WithoutCancel(ctx)
	if err := t.Step(ctx); err != nil {
		return err
	}
	if err := r.inspect(ctx); err != nil {
		return err
	}
	switch due, err := r.saver.due(); {
	case err != nil:
		return err
	case due || r.SaveSteps > 0 && t.step%r.SaveSteps == 0:
		return r.save(steady)
	case t.step%logEvery == 0:
		return r.record(steady)
	}
	return nil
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

// save starts to replace the checkpoint, but only with weights that still work.
func (r *runner) save(ctx context.Context) error {
	if err := r.saver.wait(); err != nil || r.trainer.step == r.saver.step {
		return err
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
	snap, err := r.trainer.snapshot(ctx, r.origin)
	if err != nil {
		return err
	}
	return r.saver.write(r.trainer.step, snap, start)
}

func (r *runner) divergence() error {
	kept := "no checkpoint was written"
	if r.saver.step > 0 {
		kept = fmt.Sprintf("%s holds the healthy step %d", r.CheckpointPath(), r.saver.step)
	}
	advice := "try a lower rate"
	if r.Precision == gpu.Half {
		advice += ", or go on in the precision f32"
	}
	return fmt.Errorf("%w by step %d, with %d steps skipped; %s; %s", ErrDiverged, r.trainer.step, r.latest.Skipped, kept, advice)
}
