package train

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/sample"
)

// authorsStudent is the tiny SiT with the r input that the fixture was made with.
func authorsStudent(t *testing.T, f fixture.File) *model.Model {
	t.Helper()
	teacher := fixture.Model(t, "sit-tiny.pt")
	m, err := teacher.NewStudent(0)
	require.NoError(t, err)
	tensors := model.Tensors{Shapes: map[string]gpu.Shape{}, Read: func(name string) ([]float32, error) {
		if f.Has(name) {
			return f.Read(name)
		}
		return teacher.Weight(name)
	}}
	for _, p := range m.Params() {
		tensors.Shapes[p.Name] = p.Shape
	}
	require.NoError(t, m.Use(tensors))
	return m
}

func expectOneStep(t *testing.T, f fixture.File, m *model.Model, want, labels string) {
	t.Helper()
	s, err := sample.New(t.Context(), gputest.Engine(t), m, sample.Options{Batch: 4})
	require.NoError(t, err)
	defer s.Close()
	x, err := s.Transform(t.Context(), f.Images("z")[:4*m.Geometry.Len()], f.Labels(labels)[:4])
	require.NoError(t, err)
	fixture.Near(t, want, f.Images(want), x, fixture.Outputs)
}

// Three steps of the paper's authors' own loss and optimiser. The batches are
// theirs; the objective, the update and the sampler are this package's.
func TestStepsMatchTheAuthors(t *testing.T) {
	f := fixture.Open(t, "meanflow-step.safetensors")
	m := authorsStudent(t, f)
	expectOneStep(t, f, m, "one_step", "plain.labels")

	for _, run := range []string{"plain.", "guided."} {
		s := Defaults(MeanFlow)
		s.Batch, s.IntervalEvery, s.Beta2 = 4, 1, 0.95
		trainer := trainFor(t, m, sized{m.Geometry}, s, 0)
		require.NoError(t, trainer.adam.Rates.Upload([]float32{1e-3, 0.1}))

		var losses, norms []float32
		for step := range 3 {
			c := f.NewTrial()
			loss := authorsStep(t, c, trainer, run, step)
			require.NoError(t, trainer.update[0].Run(t.Context()))
			metrics, err := trainer.Metrics(t.Context())
			require.NoError(t, err)
			losses, norms = append(losses, loss), append(norms, float32(metrics.GradientNorm))
		}
		fixture.Near(t, "loss", f.Floats(run+"loss"), losses, fixture.Outputs)
		fixture.Near(t, "grad_norm", f.Floats(run+"grad_norm"), norms, fixture.Gradients)

		for kind, set := range map[string]*gpu.Set{"weight.": trainer.adam.Weights, "ema.": trainer.adam.Average, "adam_m.": trainer.adam.First} {
			for name, got := range stored(t, f, run+kind, set) {
				want := f.Floats(name)
				if strings.HasSuffix(name, "qkv.bias") { // the keys' true gradient is zero, so Adam magnifies noise
					copy(got[48:96], want[48:96])
				}
				if kind == "adam_m." {
					fixture.Near(t, name, want, got, fixture.Gradients)
				} else {
					assert.InDeltaSlice(t, want, got, 2e-5, name)
				}
			}
		}
		expectOneStep(t, f, trainer.Model(t.Context()), run+"one_step_after", run+"labels")
	}
}

// stored downloads the arrays that the file has under a prefix.
func stored(t *testing.T, f fixture.File, prefix string, set *gpu.Set) map[string][]float32 {
	t.Helper()
	arrays := map[string][]float32{}
	for _, name := range slices.Sorted(maps.Keys(f.Shapes)) {
		if weight, ok := strings.CutPrefix(name, prefix); ok {
			var err error
			arrays[name], err = set.Array(weight).Download(t.Context())
			require.NoError(t, err)
		}
	}
	require.Len(t, arrays, 11)
	return arrays
}

// authorsStep leaves one of the file's batches' gradient in the trainer.
func authorsStep(t *testing.T, c *fixture.Trial, trainer *Trainer, run string, step int) (loss float32) {
	t.Helper()
	m, size := trainer.model, trainer.model.Geometry.Len()
	given := func(all []float32, shape ...int) *gpu.Tensor {
		return check.Given(c.Arena, c.Graph, all[step*len(all)/3:][:len(all)/3], shape...)
	}
	images := func(x *gpu.Tensor) *gpu.Tensor { return x.Reshape(m.Geometry.Batch(4)...) }
	w := m.Trained(c.Graph, trainer.adam.Weights)
	b := rows{r: given(c.Floats("r"), 4, 1), t: given(c.Floats("t"), 4, 1), labels: given(c.Floats(run+"labels"), 4), intervals: 4}.
		between(given(c.Images("x"), 4, size), given(c.Images("z"), 4, size))
	if run == "guided." {
		b = b.guided(m, w, c.Graph.Scalar(1.5), c.Graph.Scalar(0.4))
	}
	u, target := b.predict(m, w)
	squared := meanSquare(u.Sub(target))
	trainer.storeGradient(squared, trainer.parts[0], c.Graph.Write)

	c.ExpectImages(run+"z_t", images(b.zt))
	c.ExpectImages(run+"v", images(b.v))
	c.ExpectImages(run+"u", images(u))
	c.ExpectImages(run+"dudt", images(u.Tangent()))
	c.ExpectImages(run+"target", images(target))
	c.Expect(run+"mse", squared)
	if step == 0 {
		c.Run()
		for name, got := range stored(t, c.File, run+"grad.", trainer.adam.Gradient) {
			scale, err := trainer.lossScale(t.Context())
			require.NoError(t, err)
			for i := range got {
				got[i] /= max(scale, 1)
			}
			fixture.Near(t, name, c.Floats(name), got, c.Bound(fixture.Gradients))
		}
	} else {
		c.Compute()
	}
	measures, err := trainer.measures.Download(t.Context())
	require.NoError(t, err)
	return measures[0]
}

// sized is one image of any size: a gentle ramp, of class 0.
type sized struct{ geometry model.Geometry }

func (sized) Len() int                   { return 1 }
func (s sized) Geometry() model.Geometry { return s.geometry }
func (sized) Digest() string             { return "ramp" }

func (sized) Example(_ int, _ uint64, x []float32) (int, error) {
	for i := range x {
		x[i] = float32(i)/float32(len(x)) - 0.5
	}
	return 0, nil
}

func TestEDM2KeepsItsWeightsNormalisedAndDropsOut(t *testing.T) {
	m := fixture.Model(t, "edm2-tiny-latent.pkl")
	s := Defaults(FlowMatching)
	s.Batch, s.Warmup, s.Rate = 2, 0, 0.1
	lossWith := func(dropout float64) float64 {
		n := m.Network.(edm2.Network)
		n.Dropout = dropout
		m.Network = n
		trainer := trainFor(t, m, sized{m.Geometry}, s, 2)
		w, err := trainer.adam.Weights.Array("unet.out_conv.weight").Download(t.Context())
		require.NoError(t, err)
		for row := range slices.Chunk(w, 8*3*3) {
			var squares float32
			for _, x := range row {
				squares += x * x
			}
			assert.InDelta(t, 1, squares/float32(len(row)), 1e-3)
		}
		metrics, err := trainer.Metrics(t.Context())
		require.NoError(t, err)
		return metrics.Loss
	}
	assert.NotEqual(t, lossWith(0), lossWith(0.5))
}

func TestABatchTooLargeForMemoryIsSplitWithTheSameResult(t *testing.T) {
	m := newStudent(t)
	s := quick(3)
	s.Batch = 2048
	gradient := func(spare int) (microBatch int, g []float32) {
		e, err := gpu.Open(gputest.Selector())
		require.NoError(t, err)
		defer e.Close()
		e.Device().SetBudget(spare)
		trainer, err := New(t.Context(), e, m, new(twoTones), s)
		require.NoError(t, err)
		defer trainer.Close()
		require.NoError(t, trainer.Step(t.Context()))
		return trainer.microBatch, contents(t, trainer, trainer.adam.Gradient)
	}
	whole, want := gradient(1 << 30)
	split, got := gradient(1 << 20)
	assert.Equal(t, 2048, whole)
	assert.Less(t, split, 2048)
	fixture.Near(t, "the gradient", want, got, 1e-5)
}
