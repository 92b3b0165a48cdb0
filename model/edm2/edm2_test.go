package edm2_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/internal/pickle"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/edm2"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/sample"
)

// denoise is D = z − t·v, at t = σ/(1 + σ) and z = x/(1 + σ).
func denoise(m *model.Model, w model.Weights, x, sigma, labels *gpu.Tensor) *gpu.Tensor {
	sigma = sigma.Reshape(-1, 1, 1, 1)
	z, t := x.Div(sigma.Shift(1)), sigma.Div(sigma.Shift(1))
	return z.Sub(m.Velocity(w, model.Input{Z: z, T: t.Reshape(-1, 1), Labels: labels}).Mul(t))
}

func TestDenoisers(t *testing.T) {
	fixture.InEachPrecision(t, "edm2-tiny.safetensors", func(t *testing.T, f fixture.File) {
		c := f.NewTrial()
		for _, tc := range []struct{ file, in, want string }{
			{"edm2-tiny.pkl", "denoise.", "denoise.D"},
			{"edm2-tiny-guide.pkl", "denoise.", "denoise.D_guide"},
			{"edm2-tiny-latent.pkl", "latent.", "latent.D"},
		} {
			m := fixture.Model(t, tc.file)
			w := m.Frozen(c.Graph)
			c.ExpectImages(tc.want, denoise(m, w, c.In(tc.in+"x"), c.In(tc.in+"sigma"), c.In("denoise.labels")))
		}
		c.Run()
	})
}

func TestRawOutputs(t *testing.T) {
	c, m := fixture.Open(t, "edm2-tiny.safetensors").NewTrial(), fixture.Model(t, "edm2-tiny.pkl")
	sigma := c.In("denoise.sigma").Reshape(-1, 1)
	c.ExpectImages("denoise.F", m.Network.(edm2.Network).F(m.Frozen(c.Graph), model.Input{
		Z: c.In("denoise.x").Div(sigma.Mul(sigma).Shift(0.25).Sqrt().Reshape(-1, 1, 1, 1)),
		T: sigma.Div(sigma.Shift(1)), Labels: c.In("denoise.labels"), Classes: 10,
	}))

	file, err := pickle.Open(fixture.Path("edm2-tiny.pkl"))
	require.NoError(t, err)
	defer file.Close()
	head, err := model.Trace(0, func(w model.Weights, g *gpu.Graph) { edm2.LogVariance(w, g.Scalar(1).Broadcast(1, 1)) })
	require.NoError(t, err)
	stored := model.Tensors{Shapes: map[string]gpu.Shape{}, Read: func(name string) ([]float32, error) {
		layer, key, _ := strings.Cut(name, ".")
		kind := map[bool]string{true: "_parameters", false: "_buffers"}[key == "weight"]
		tensor, _ := file.Root.Get("ema").Get("_modules").Get(layer).Get(kind).Get(key).Tensor()
		return tensor.Floats()
	}}
	for _, p := range head.Params() {
		stored.Shapes[p.Name] = p.Shape
	}
	require.NoError(t, head.Use(stored))
	c.Expect("denoise.logvar", edm2.LogVariance(head.Frozen(c.Graph), sigma))
	c.Run()
}

func TestFlowWithTangentsAndGradients(t *testing.T) {
	fixture.InEachPrecision(t, "edm2-tiny.safetensors", func(t *testing.T, f fixture.File) {
		c, m := f.NewTrial(), fixture.Model(t, "edm2-tiny.pkl")
		set, z, time := c.Resident(&m.Parameters), c.In("flow.z"), c.In("flow.t").Reshape(-1, 1)
		along := func(dt float64) *gpu.Tensor {
			return m.Velocity(m.Trained(c.Graph, set), model.Input{
				Z: z.WithTangent(c.In("flow.v")), T: time.WithTangent(c.Graph.Scalar(dt).Broadcast(4, 1)), Labels: c.In("flow.labels"),
			})
		}
		v := along(1)
		c.ExpectImages("flow.v", v)
		c.ExpectImages("flow.jvp", v.Tangent())
		c.ExpectImages("flow.jvp_z", along(0).Tangent())
		c.ExpectSquaredLoss("flow.", "dloss_dz", z, v, m, set)
		c.Run()
	})
}

func TestSampler(t *testing.T) {
	fixture.InEachPrecision(t, "edm2-tiny.safetensors", func(t *testing.T, f fixture.File) {
		m := fixture.Model(t, "edm2-tiny.pkl")
		for i, point := range m.Path.Grid(8) {
			assert.InDelta(t, f.Floats("sample.sigmas")[i], point.S, 1e-6*point.S)
		}
		for name, guidance := range map[string]float64{"sample.plain": 1, "sample.guided": 1.7} {
			s, err := sample.New(t.Context(), gputest.Engine(t), m, sample.Options{
				Solver: sample.Heun, Steps: 8, Guidance: guidance,
				Guide: fixture.Model(t, "edm2-tiny-guide.pkl"), Batch: 4, Arithmetic: f.Engine.Arithmetic(),
			})
			require.NoError(t, err)
			x, err := s.Transform(t.Context(), f.Images("sample.noise"), f.Labels("sample.labels"))
			require.NoError(t, err)
			s.Close()
			fixture.Near(t, name, f.Images(name), x, f.Bound(fixture.Outputs))
			if f.Engine.Precision() == gpu.Single {
				f.NearPixels(name+"_u8", model.ToPixels(x))
			}
		}
	})
}

func TestPublishedSizes(t *testing.T) {
	const unused = 128 + 2*128 // the log-variance head, which is left out
	for name, want := range map[string]struct {
		weights int
		gmacs   float64
	}{"xs": {124_710_949, 44.9}, "s": {280_209_381, 100.8}, "xl": {1_119_276_837, 402.0}} {
		g, size := model.Geometry{Height: 64, Width: 64, Channels: 3}, edm2.Sizes()[name]
		m, err := model.New(size.For(g), model.Description{
			Geometry: g, Classes: model.Numbered(1000), Encoding: model.Pixels(), Path: edm2.Path(),
		}, 0)
		require.NoError(t, err)
		// The published counts leave out both pairs of Fourier vectors.
		assert.Equal(t, want.weights+2*size.Width+2*128, m.Size()+unused, name)
		assert.InDelta(t, want.gmacs, m.FLOPs()/2e9, 0.05, name)
	}
}

// The reported error must be what the device then computes, and a student must
// equal the refitted teacher.
func TestRefitAndStudent(t *testing.T) {
	teacher := fixture.Model(t, "edm2-tiny-latent.pkl")
	refitted, err := teacher.Refitted()
	require.NoError(t, err)
	student, err := teacher.NewStudent(0)
	require.NoError(t, err)

	times := make([]float32, 512)
	for i := range times {
		times[i] = float32(0.002 + 0.9857*(1-math.Cos(math.Pi*(float64(i)+0.5)/512))/2)
	}
	c := fixture.Open(t, "edm2-tiny.safetensors").NewTrial()
	var embeddings []*gpu.Tensor
	for _, m := range []*model.Model{teacher, refitted, student} {
		in := model.Input{T: c.Graph.Table(times).Reshape(-1, 1)}
		if m.Student {
			in.R = in.T.Scale(0.5)
		}
		embeddings = append(embeddings, m.Network.(edm2.Network).Condition(m.Frozen(c.Graph), in))
	}
	got, err := check.Evaluate(t.Context(), c.Arena, embeddings...)
	require.NoError(t, err)
	assert.InDeltaSlice(t, got[1], got[2], 1e-6)

	var misfit, size float64
	for i, want := range got[0] {
		misfit, size = misfit+math.Pow(float64(got[1][i]-want), 2), size+math.Pow(float64(want), 2)
	}
	// These embeddings are after the activation, which roughly keeps a relative error.
	assert.InEpsilon(t, student.RefitError, math.Sqrt(misfit/size), 0.35)
	assert.Less(t, student.RefitError, 0.6, "keeping the old weights would give about √2")
}
