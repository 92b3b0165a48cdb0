package coupling

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
)

// shardBytes is the size of a full shard, unless that would be over maxShard pairs.
const (
	shardBytes = 64 << 20
	maxShard   = 8192
)

// A Job is a store to make, finish or extend.
type Job struct {
	Teacher *model.Model
	Dir     string
	Count   int
	Seed    uint64
	sample.Options

	// SaveEvery bounds the work that a crash can lose. It defaults to a minute.
	SaveEvery time.Duration
	// Progress, if set, is called once the settings are accepted, and after each batch.
	Progress func(Progress)
}

// Progress is how far a job has come.
type Progress struct {
	Done, Total int
	Damage      error // why a shard is being made again, if one is
}

// Generate brings a store up to job.Count pairs, labelled with each class in
// turn. Any further pairs stay on disk, unused. Shards that are missing or damaged are made again. If ctx ends, the
// pairs so far are saved and its cause is returned.
func Generate(ctx context.Context, e *gpu.Engine, job Job) (Manifest, error) {
	m, err := job.manifest(ctx)
	if err != nil {
		return m, err
	}
	unlock, err := disk.Lock(job.Dir, ".safetensors")
	if err != nil {
		return m, err
	}
	defer unlock()
	if disk.Exists(filepath.Join(job.Dir, ManifestFile)) {
		stored, err := ReadManifest(job.Dir)
		if err != nil {
			return m, err
		}
		m.ShardSize = stored.ShardSize
		if err := settings.Same(job.Dir, stored.Recipe, m.Recipe); err != nil {
			return m, err
		}
	}
	if err := m.write(job.Dir); err != nil {
		return m, err
	}

	g := generator{Job: job, engine: e, store: m}
	defer g.close()
	for index := range m.shards() {
		if err := g.complete(ctx, index); err != nil {
			return m, err
		}
	}
	g.report(m.Count, nil)
	return m, nil
}

func (job Job) manifest(ctx context.Context) (Manifest, error) {
	options, err := job.Resolve(job.Teacher)
	if err := cmp.Or(err, settings.InRange("count", job.Count, 1, MaxCount)); err != nil {
		return Manifest{}, err
	}
	digest, err := job.Teacher.Digest(ctx)
	var guide string
	if options.Guide != nil && err == nil {
		guide, err = options.Guide.Digest(ctx)
	}
	geometry := job.Teacher.Geometry
	return Manifest{Format: Format, Count: job.Count, Recipe: Recipe{
		Teacher: digest, Guide: guide, Geometry: geometry, Classes: len(job.Teacher.Classes), Method: options.Method, Seed: job.Seed,
		ShardSize: min(max(shardBytes/(2*geometry.Len()), 1), maxShard),
	}}, err
}

type generator struct {
	Job
	engine  *gpu.Engine
	store   Manifest
	sampler *sample.Sampler // nil until there is something to make
}

func (g *generator) close() {
	if g.sampler != nil {
		g.sampler.Close()
	}
}

func (g *generator) report(done int, damage error) {
	if g.Progress != nil {
		g.Progress(Progress{done, g.store.Count, damage})
	}
}

// complete fills one shard, from what it holds already.
func (g *generator) complete(ctx context.Context, index int) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	first, share := index*g.store.ShardSize, g.store.share(index)
	d := &draft{}
	switch existing, err := g.store.openShard(g.Dir, index); {
	case err == nil:
		defer existing.file.Close()
		if existing.len() >= share {
			return nil
		}
		if d, err = existing.draft(); err != nil {
			return err
		}
	case !errors.Is(err, os.ErrNotExist):
		g.report(first, err)
	}
	g.report(first+len(d.labels), nil)

	for len(d.labels) < share {
		saved := len(d.labels)
		err := g.extend(ctx, d, first, share)
		if len(d.labels) > saved {
			err = cmp.Or(g.store.writeShard(g.Dir, index, d), err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// extend adds pairs to a draft until it has its share, or is due to be saved.
func (g *generator) extend(ctx context.Context, d *draft, first, share int) (err error) {
	if g.sampler == nil {
		options, _ := g.Resolve(g.Teacher) // it was accepted before
		options.Batch = min(options.Batch, g.store.Count)
		if g.sampler, err = sample.New(ctx, g.engine, g.Teacher, options); err != nil {
			return err
		}
	}
	for due := time.Now().Add(cmp.Or(g.SaveEvery, time.Minute)); len(d.labels) < share; {
		next := first + len(d.labels)
		labels := sample.Cycle(g.Teacher, next, min(g.sampler.Options().Batch, share-len(d.labels)))
		images, err := g.sampler.Generate(ctx, sample.Noise{Seed: g.Seed, First: next, Pairs: true}, labels)
		if err != nil {
			return err
		}
		if err := d.add(images, labels); err != nil {
			return err
		}
		g.report(first+len(d.labels), nil)
		if time.Now().After(due) {
			break
		}
	}
	return nil
}
