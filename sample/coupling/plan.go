package coupling

import (
	"context"
	"maps"
	"path/filepath"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/sample"
)

// shardBytes is the size of a full shard's images, unless that would be over
// maxShard pairs. Shards are also the units in which jobs share the work.
const (
	shardBytes = 32 << 20
	maxShard   = 1024
)

// wanted is the manifest that the job asks for.
func (job Job) wanted(ctx context.Context) (m Manifest, err error) {
	if err := job.checkCounts(); err != nil {
		return m, err
	}
	g := job.Teacher.Geometry
	m = Manifest{
		Format: Format, Series: map[Kind]Series{}, Geometry: g, Classes: len(job.Teacher.Classes), Seed: job.Seed,
		ShardSize: min(max(shardBytes/(2*g.Len()), 1), maxShard),
	}
	for kind, count := range map[Kind]int{Synthetic: job.Count, Real: job.Real} {
		if count == 0 {
			continue
		}
		o, err := job.OptionsFor(kind)
		if err != nil {
			return m, err
		}
		s := Series{Count: count, Asked: o.Method}
		if o.Solver != sample.Auto {
			s.Choice = sample.Choice{Solver: o.Solver, Steps: o.Steps}
		}
		if o.Guide != nil {
			if s.Guide, err = o.Guide.Digest(ctx); err != nil {
				return m, err
			}
		}
		if kind == Real || job.FollowData {
			s.Data = job.Images.Digest()
		}
		m.Series[kind] = s
	}
	if job.Import != nil {
		m.Series[Imported] = Series{Count: job.Import.count, Data: job.Import.digest}
	}
	m.Teacher, err = job.Teacher.Digest(ctx)
	return m, err
}

// adopt takes over what the folder has settled, and refuses a folder of other
// pairs. A series that is not wanted now stays, with a count of 0.
func (job Job) adopt(ctx context.Context, m *Manifest) error {
	if job.Dir == "" || !disk.Exists(filepath.Join(job.Dir, ManifestFile)) {
		return nil
	}
	stored, err := ReadManifest(job.Dir)
	if err != nil {
		return err
	}
	if m.ShardSize = stored.ShardSize; stored.Teacher != m.Teacher {
		return stored.CheckTeacher(ctx, job.Dir, job.Teacher)
	}
	if err := settings.Same(job.Dir, stored.Shared, m.Shared); err != nil {
		return err
	}
	for _, kind := range Kinds() {
		before, ok := stored.Series[kind]
		if !ok {
			continue
		}
		now := m.Series[kind]
		if now.Count > 0 {
			if err := settings.Same(job.Dir, map[Kind]Order{kind: before.Order}, map[Kind]Order{kind: now.Order}); err != nil {
				return err
			}
		} else if before.Count > 0 {
			job.note("the %d %s pairs in %s are not asked for; they stay there, unused", before.Count, kind, job.Dir)
		}
		before.Count = now.Count
		m.Series[kind] = before
	}
	return nil
}

// plan settles the folder's manifest. Of jobs that start together, the first
// chooses the solvers and the arithmetic for all.
func (job Job) plan(ctx context.Context, e *gpu.Engine) (Manifest, error) {
	m, err := job.wanted(ctx)
	if err != nil {
		return m, err
	}
	release, err := disk.Await(ctx, filepath.Join(job.Dir, ManifestFile), func() { job.note("waiting for another job to choose the solver") })
	if err != nil {
		return m, err
	}
	defer release()
	if err := job.adopt(ctx, &m); err != nil {
		return m, err
	}
	for _, kind := range []Kind{Synthetic, Real} {
		if s := m.Series[kind]; s.Count > 0 {
			if m.Series[kind], err = job.settle(ctx, e, kind, s); err != nil {
				return m, err
			}
		}
	}
	if stored, err := ReadManifest(job.Dir); err == nil && maps.Equal(stored.Series, m.Series) {
		return m, nil
	}
	return m, m.write(job.Dir)
}

// settle gives a series its arithmetic and its solver, unless it has them.
func (job Job) settle(ctx context.Context, e *gpu.Engine, kind Kind, s Series) (Series, error) {
	o, err := job.OptionsFor(kind)
	if err == nil && s.Precision == "" {
		var why string
		if s.Arithmetic, why, err = o.Settle(ctx, e, job.Teacher, s.Count); why != "" {
			job.note("%s pairs: %s", kind, why)
		}
	}
	if err == nil && s.Solver == "" {
		s.Choice, err = job.Choose(ctx, e, kind)
	}
	return s, err
}

// Choose finds the cheapest solver for synthetic or for real pairs.
func (job Job) Choose(ctx context.Context, e *gpu.Engine, kind Kind) (sample.Choice, error) {
	o, err := job.OptionsFor(kind)
	if err != nil {
		return sample.Choice{}, err
	}
	job.note("trying solvers for the %s pairs", kind)
	var trial sample.Trial
	if kind == Real {
		b, err := job.realImages(0, min(sample.ProbeSize, job.Images.Len()))
		if err != nil {
			return sample.Choice{}, err
		}
		trial = sample.Trial{Images: b.x, Labels: b.labels}
	}
	return sample.Choose(ctx, e, job.Teacher, o, trial)
}
