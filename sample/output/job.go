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
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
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
	// Ranks, if set, all run the job and share its batches. The first writes.
	Ranks *ranks.Group
	// Note, if set, is told of choices.
	Note func(string)
}

// A Job is a request that has been checked, and needs only a device.
type Job struct {
	model   *model.Model
	options sample.Options
	seed    uint64
	target  Target
	ranks   *ranks.Group
	note    func(string)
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
	j := &Job{model: m, options: options, seed: r.Seed, ranks: r.Ranks, note: r.Note, target: Target{Path: path, Geometry: m.Geometry}}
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
	for _, input := range []string{r.NoiseFile, r.LabelsFile} {
		if disk.Same(input, j.target.Path) {
			return settings.Errorf("the images would replace %s, which they are made from", input)
		}
	}
	if r.VAE != nil {
		if _, err := r.VAE.Pictures(j.model.Description); err != nil {
			return err
		}
	}
	if j.vae = r.VAE; !j.target.Raw() {
		if j.target.Geometry, err = vae.PicturesOf(j.model.Description, j.vae); err != nil {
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
	if j.options.Batch = min(j.options.Batch, (r.Count-1)/j.ranks.Size()+1); !j.ranks.Leads() {
		return nil
	}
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
	var renderer vae.Renderer
	if !j.target.Raw() {
		var err error
		if renderer, err = vae.NewRenderer(ctx, e, j.model.Description, j.vae); err != nil { // first, in case it cannot fit
			return Result{}, err
		}
		defer renderer.Close()
	}
	s, err := sample.NewShared(ctx, e, j.model, j.options, j.Count(), j.ranks, j.note)
	if err != nil {
		return Result{}, err
	}
	defer s.Close()

	size, count := j.options.Batch, j.Count() // the same on every rank, whatever fits there
	batches := j.ranks.Spread((count-1)/size+1, func(i int) ([]byte, error) {
		if i == 0 { // the target has been opened by now
			progress(0)
		}
		x, err := j.generate(ctx, s, i*size, j.target.Labels[i*size:min((i+1)*size, count)])
		if err != nil {
			return nil, err
		}
		defer progress(min((i+j.ranks.Size())*size, count))
		if j.target.Raw() {
			return tensorfile.Bytes(j.model.Geometry.ChannelsFirst(x)), nil
		}
		return renderer.Render(ctx, x)
	})
	if j.ranks.Leads() {
		return Result{s.Choice(), s.Evaluations()}, j.target.Write(batches)
	}
	for _, err := range batches {
		if err != nil {
			return Result{}, err
		}
	}
	return Result{s.Choice(), s.Evaluations()}, nil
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
