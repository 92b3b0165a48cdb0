package output

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/npy"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample"
)

const maxCount = 10_000_000

// A Request says which images to make.
type Request struct {
	// Count defaults to what the files hold, or without them to 100.
	Count int
	Seed  uint64
	// Class is a name or a number. The default is each class in turn.
	Class string
	// NoiseFile and LabelsFile are .npy files, [N,C,H,W] and [N], that replace
	// the seed and the class.
	NoiseFile, LabelsFile string
	// VAE turns a latent model's values into pictures.
	VAE *vae.VAE
}

// A Job is a request that has been checked, and needs only a device.
type Job struct {
	model   *model.Model
	options sample.Options
	seed    uint64
	target  Target
	vae     *vae.VAE
	noise   *npy.Array
	files   []*npy.File
}

// Prepare checks a request against a model and a path to write. Close the job
// after use.
func (r Request) Prepare(m *model.Model, options sample.Options, path string) (*Job, error) {
	options, err := options.Resolve(m)
	if err != nil {
		return nil, err
	}
	j := &Job{model: m, options: options, seed: r.Seed, target: Target{Path: path, Geometry: m.Geometry, Picture: m.Geometry}}
	if err := j.prepare(r); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

func (j *Job) prepare(r Request) (err error) {
	if r.Class != "" && r.LabelsFile != "" {
		return settings.Errorf("give a class or a file of labels, not both")
	}
	if r.VAE != nil {
		if _, err := r.VAE.Pictures(j.model.Description); err != nil {
			return err
		}
	}
	if j.vae = r.VAE; !j.target.Raw() {
		if j.target.Picture, err = vae.PicturesOf(j.model.Description, j.vae); err != nil {
			return err
		}
	}
	g := j.model.Geometry
	if j.noise, err = j.open(r.NoiseFile, &r.Count, g.Channels, g.Height, g.Width); err != nil {
		return err
	}
	labels, err := j.open(r.LabelsFile, &r.Count)
	if err != nil {
		return err
	}
	r.Count = cmp.Or(r.Count, 100)
	if err := settings.InRange("count", r.Count, 1, maxCount); err != nil {
		return err
	}

	switch classes := len(j.model.Classes); {
	case labels != nil:
		if j.target.Labels, err = readLabels(labels, classes); err != nil {
			return disk.Describe("read", r.LabelsFile, err)
		}
	case r.Class != "":
		class, err := j.model.Class(r.Class)
		if err != nil {
			return err
		}
		j.target.Labels = slices.Repeat([]int{class}, r.Count)
	default:
		j.target.Labels = sample.Cycle(j.model, 0, r.Count)
		if classes > 1 && classes <= 32 { // each class gets columns of its own
			j.target.Columns = classes * max(int(math.Sqrt(float64(r.Count)))/classes, 1)
		}
	}
	j.options.Batch = min(j.options.Batch, r.Count)
	return j.target.Check()
}

// open opens an array [N,…] if a path is given. N sets the count, or must equal it.
func (j *Job) open(path string, count *int, row ...int) (*npy.Array, error) {
	if path == "" {
		return nil, nil
	}
	a, err := npy.OpenFile(path)
	if err != nil {
		return nil, err
	}
	j.files = append(j.files, a)
	if len(a.Shape) == 0 || a.Shape[0] == 0 || !slices.Equal(a.Shape[1:], row) {
		return nil, fmt.Errorf("%s is %v; this model needs one or more of %v", path, gpu.Shape(a.Shape), gpu.Shape(row))
	}
	if *count = cmp.Or(*count, a.Shape[0]); *count != a.Shape[0] {
		return nil, fmt.Errorf("%s is for %d images, not %d", path, a.Shape[0], *count)
	}
	return a.Array, nil
}

func readLabels(a *npy.Array, classes int) ([]int, error) {
	values, err := a.Rows(0, a.Shape[0])
	if err != nil {
		return nil, err
	}
	return sample.Labels(values, 0, classes)
}

// Count is the number of images.
func (j *Job) Count() int { return len(j.target.Labels) }

// Close closes the request's files.
func (j *Job) Close() {
	for _, f := range j.files {
		f.Close()
	}
}

// A Result is how the images were made.
type Result struct {
	sample.Choice
	Evaluations int // for each image
}

// Run makes and writes the images. It calls progress with the number made so far.
func (j *Job) Run(ctx context.Context, e *gpu.Engine, progress func(done int)) (Result, error) {
	if !j.target.Raw() {
		r, err := vae.NewRenderer(ctx, e, j.model.Description, j.vae) // first, in case it cannot fit
		if err != nil {
			return Result{}, err
		}
		defer r.Close()
		j.target.Pixels = func(x []float32) ([]byte, error) { return r.Render(ctx, x) }
	}
	s, err := sample.New(ctx, e, j.model, j.options)
	if err != nil {
		return Result{}, err
	}
	defer s.Close()
	return Result{s.Choice(), s.Evaluations()}, j.target.Write(func(yield func([]float32, error) bool) {
		done := 0
		progress(done)
		for labels := range slices.Chunk(j.target.Labels, s.Options().Batch) {
			if !yield(j.generate(ctx, s, done, labels)) {
				return
			}
			done += len(labels)
			progress(done)
		}
	})
}

func (j *Job) generate(ctx context.Context, s *sample.Sampler, first int, labels []int) ([]float32, error) {
	if j.noise == nil {
		return s.Generate(ctx, sample.Noise{Seed: j.seed, First: first}, labels)
	}
	noise, err := j.noise.Rows(first, len(labels))
	if err != nil {
		return nil, err
	}
	return s.Transform(ctx, j.model.Geometry.ChannelsLast(noise), labels)
}
