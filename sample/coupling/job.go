package coupling

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/sample"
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
