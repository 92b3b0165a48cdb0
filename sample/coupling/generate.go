package coupling

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/sample"
)

// Generate brings the job's share of a store up to its counts. Any further pairs stay
// on disk, unused. Shards that are missing or damaged are made again. If ctx ends,
// the pairs so far are saved and its cause is returned.
//
// Jobs on one folder take a shard at a time, and pass over those that others hold,
// so they share the work even without a [Share].
func Generate(ctx context.Context, e *gpu.Engine, job Job) (Manifest, error) {
	m, err := job.plan(ctx, e)
	if err != nil {
		return m, err
	}
	if job.Planned != nil {
		job.Planned(m)
	}
	g := generator{Job: job, engine: e}
	defer g.closeSampler()
	var mine []shard
	for i, s := range m.shards(job.Dir) {
		if i%max(job.Share.N, 1) == job.Share.I {
			mine, g.total = append(mine, s), g.total+s.share()
		}
	}
	found, err := survey(ctx, mine)
	if err != nil {
		return m, err
	}
	var tasks []task
	for i, f := range found {
		if g.done += f.pairs; f.pairs < mine[i].share() {
			tasks = append(tasks, task{mine[i], f.pairs})
		}
	}
	g.advance(0)
	return m, g.run(ctx, tasks)
}

// A task is an unfinished shard, with the pairs of it that are counted as done.
type task struct {
	shard
	counted int
}

type generator struct {
	Job
	engine      *gpu.Engine
	done, total int

	sampler *sample.Sampler // nil until there is something to make
	kind    Kind            // that the sampler is for
	checked Kind            // whose noise was last looked at
}

func (g *generator) advance(pairs int) {
	if g.done += pairs; g.Progress != nil {
		g.Progress(g.done, g.total)
	}
}

func (g *generator) run(ctx context.Context, tasks []task) error {
	var held []task // by other jobs, which may die
	for _, t := range tasks {
		release, err := disk.Claim(t.path())
		if errors.Is(err, disk.ErrBusy) {
			held = append(held, t)
		} else if err != nil {
			return err
		} else if err := g.complete(ctx, t, release); err != nil {
			return err
		}
	}
	for _, t := range held {
		release, err := disk.Await(ctx, t.path(), func() { g.note("waiting for another job to finish %s", t.path()) })
		if err != nil {
			return err
		}
		if err := g.complete(ctx, t, release); err != nil {
			return err
		}
	}
	return nil
}

// complete fills a claimed shard, from what it holds already.
func (g *generator) complete(ctx context.Context, t task, release func()) (err error) {
	defer release()
	d := newDraft()
	if d.len, err = t.verify(d); err != nil {
		if d = newDraft(); !errors.Is(err, os.ErrNotExist) {
			g.note("%v; making it again", err)
		}
	}
	if others := min(d.len, t.share()) - t.counted; others != 0 {
		g.advance(others)
	}
	for d.len < t.share() {
		saved := d.len
		err := g.extend(ctx, t.shard, d)
		if d.len > saved {
			err = cmp.Or(t.write(d), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// extend adds pairs to a draft until it has its share, or is due to be saved.
func (g *generator) extend(ctx context.Context, s shard, d *draft) error {
	for due := time.Now().Add(cmp.Or(g.SaveEvery, time.Minute)); d.len < s.share(); {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		b, err := g.next(ctx, s, d.len)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(b.x, unfit) || slices.ContainsFunc(b.z, unfit) {
			return errors.New("the teacher's values are too large for float16; it has diverged")
		}
		if s.kind != Synthetic && g.checked != s.kind {
			if g.checked = s.kind; g.Teacher.Prior.Unit() && len(b.z) >= 256 && (b.spread() < 0.7 || b.spread() > 1.4) {
				g.note("the %s pairs' noise has a deviation of %.3g, and samples start from 1; such pairs may harm the student", s.kind, b.spread())
			}
		}
		d.add(s.kind, b)
		if g.advance(len(b.labels)); time.Now().After(due) {
			break
		}
	}
	return nil
}

// next makes a batch of a shard's pairs, from a row on.
func (g *generator) next(ctx context.Context, s shard, row int) (batch, error) {
	first, left := s.first()+row, s.share()-row
	if s.kind == Imported {
		return g.Import.read(first, left)
	}
	if g.kind != s.kind {
		g.closeSampler()
		series := s.store.Series[s.kind]
		o, err := g.OptionsFor(s.kind)
		if err != nil {
			return batch{}, err
		}
		var change string
		if o.Arithmetic, change = g.engine.Continue(o.Arithmetic, series.Arithmetic); change != "" {
			g.note("%s pairs: %s", s.kind, change)
		}
		o.Method, o.Batch = series.Method(), min(o.Batch, series.Count, s.store.ShardSize)
		if g.sampler, err = sample.New(ctx, g.engine, g.Teacher, o); err != nil {
			return batch{}, err
		}
		g.kind = s.kind
	}
	count := min(g.sampler.Options().Batch, left)
	if s.kind == Real {
		return g.real(ctx, g.sampler, first, count)
	}
	return g.synthetic(ctx, g.sampler, first, count)
}

func (g *generator) closeSampler() {
	if g.sampler != nil {
		g.sampler.Close()
	}
	g.sampler, g.kind = nil, ""
}
