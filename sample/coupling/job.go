package coupling

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
)

// shardBytes is the size of a full shard's images, unless that would be over
// maxShard pairs. Shards are also the units in which jobs share the work.
const (
	shardBytes = 32 << 20
	maxShard   = 1024
)

// A Job is a store to make, finish or extend.
type Job struct {
	Teacher *model.Model
	Dir     string
	Seed    uint64
	// The solver defaults to [sample.Auto], unless Steps is given. Guidance applies
	// only to synthetic pairs.
	sample.Options

	// Count and Real are the numbers of synthetic and of real pairs.
	Count, Real int
	// Images are needed for real pairs, and to follow the data.
	Images Images
	// FollowData gives synthetic pairs the labels of Images, in a shuffled order.
	// Otherwise they go through the classes in turn.
	FollowData bool
	// Import, if set, adds pairs that were made elsewhere.
	Import *Arrays

	Share Share
	// SaveEvery bounds the work that a crash can lose. It defaults to a minute.
	SaveEvery time.Duration

	// Planned, if set, is called once the solvers are chosen.
	Planned func(Manifest)
	// Progress, if set, is called after that, and after each batch.
	Progress func(done, total int)
	// Note, if set, is told of repairs, waits and doubts, a line at a time.
	Note func(string)
}

// Images are real images, as the teacher sees them.
type Images interface {
	Len() int
	Digest() string
	Label(i int) int
	// Image fills x with image i, or with its mirror image.
	Image(i int, mirrored bool, x []float32) error
	// HasMirrors reports whether mirror images can be had.
	HasMirrors() bool
}

// A Share is the shards that one of N jobs makes: every N-th, from the I-th on. The
// zero value is all of them.
type Share struct{ I, N int }

// ParseShare reads "I/N".
func ParseShare(text string) (Share, error) {
	before, after, _ := strings.Cut(text, "/")
	i, iErr := strconv.Atoi(before)
	n, nErr := strconv.Atoi(after)
	if iErr != nil || nErr != nil || i < 0 || i >= n {
		return Share{}, settings.Errorf("the shard is %q; it must be I/N with I from 0 to N − 1, such as 0/8", text)
	}
	return Share{i, n}, nil
}

func (job Job) note(format string, args ...any) {
	if job.Note != nil {
		job.Note(fmt.Sprintf(format, args...))
	}
}

// OptionsFor are the sampler's for one kind of pair.
func (job Job) OptionsFor(kind Kind) (sample.Options, error) {
	o := job.Options
	if o.Solver == "" && o.Steps == 0 {
		o.Solver = sample.Auto
	}
	if kind == Real {
		o.Guidance, o.GuidanceInterval = 1, sample.Interval{}
	}
	return o.Resolve(job.Teacher)
}

// Check reports what would stop the job, without using a device or writing
// anything. It returns the manifest as far as that is known: a series whose solver
// is still to be chosen has no [sample.Choice].
func (job Job) Check(ctx context.Context) (Manifest, error) {
	m, err := job.wanted(ctx)
	if err != nil {
		return m, err
	}
	return m, job.adopt(ctx, &m)
}

// wanted is the manifest that the job asks for.
func (job Job) wanted(ctx context.Context) (m Manifest, err error) {
	if err := job.checkCounts(); err != nil {
		return m, err
	}
	g := job.Teacher.Geometry
	m = Manifest{Format: Format, Series: map[Kind]Series{}, Shared: Shared{
		Geometry: g, Classes: len(job.Teacher.Classes), Seed: job.Seed, ShardSize: min(max(shardBytes/(2*g.Len()), 1), maxShard),
	}}
	for kind, count := range map[Kind]int{Synthetic: job.Count, Real: job.Real} {
		if count == 0 {
			continue
		}
		o, err := job.OptionsFor(kind)
		if err != nil {
			return m, err
		}
		s := Series{Count: count, Order: Order{Asked: o.Method}}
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
		m.Series[Imported] = Series{Count: job.Import.count, Order: Order{Data: job.Import.digest}}
	}
	m.Teacher, err = job.Teacher.Digest(ctx)
	return m, err
}

func (job Job) checkCounts() error {
	if err := cmp.Or(settings.InRange("count", job.Count, 0, MaxCount), settings.InRange("real", job.Real, 0, MaxCount)); err != nil {
		return err
	}
	switch {
	case job.Count+job.Real == 0 && job.Import == nil:
		return settings.Errorf("count is 0, and there are no real or imported pairs either")
	case job.Share.I < 0 || job.Share.I >= max(job.Share.N, 1):
		return settings.Errorf("there is no share %d of %d", job.Share.I, job.Share.N)
	case job.Real == 0 && !job.FollowData:
		return nil
	case job.Images == nil:
		return settings.Errorf("real pairs, and labels that follow the data, need --data")
	case job.Real > 2*job.Images.Len():
		return fmt.Errorf("%d images and their mirrors give at most %d real pairs, not %d", job.Images.Len(), 2*job.Images.Len(), job.Real)
	case job.Real > job.Images.Len() && !job.Images.HasMirrors():
		return fmt.Errorf("%d latents give at most as many real pairs, not %d: a mirrored latent is not the latent of the mirrored picture, "+
			"so give the pictures and --vae", job.Images.Len(), job.Real)
	}
	return nil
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
// chooses the solvers and the precision for all.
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

// settle gives a series its precision, and its solver unless it has one.
func (job Job) settle(ctx context.Context, e *gpu.Engine, kind Kind, s Series) (Series, error) {
	o, err := job.OptionsFor(kind)
	if err != nil {
		return s, err
	}
	var change, why string
	o.Precision, change = e.Resume(o.Precision, s.Precision)
	if s.Precision, why, err = o.Settle(ctx, e, job.Teacher, s.Count); err != nil {
		return s, err
	}
	if text := cmp.Or(change, why); text != "" {
		job.note("%s pairs: %s", kind, text)
	}
	if s.Solver == "" {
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
