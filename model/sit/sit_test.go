package sit_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/check"
	"github.com/remeanflow/remeanflow/gpu/gputest"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/sit"
	"github.com/remeanflow/remeanflow/sample"
)

// native is the network in SiT's own time and sign.
func native(m *model.Model, w model.Weights, x, tau, labels *gpu.Tensor) *gpu.Tensor {
	return m.Velocity(w, model.Input{Z: x, T: tau.Reshape(-1, 1).Scale(-1).Shift(1), Labels: labels}).Scale(-1)
}

func TestForwardWithTangentsAndGradients(t *testing.T) {
	fixture.InEachPrecision(t, "sit-tiny.safetensors", func(t *testing.T, f fixture.File) {
		c, m := f.NewTrial(), fixture.Model(t, "sit-tiny.pt")
		set, x := c.Resident(&m.Parameters), c.In("forward.x")
		along := func(dtau float64) *gpu.Tensor {
			tau := c.In("forward.tau").WithTangent(c.Graph.Scalar(dtau).Broadcast(4))
			return native(m, m.Trained(c.Graph, set), x.WithTangent(c.In("forward.out")), tau, c.In("forward.labels"))
		}
		out := along(1)
		c.ExpectImages("forward.out", out)
		c.ExpectImages("forward.jvp", out.Tangent())
		c.ExpectImages("forward.jvp_x", along(0).Tangent())
		c.ExpectSquaredLoss("forward.", "dloss_dx", x, out, m, set)
		c.Run()
	})
}

func TestBothBranchesOfGuidance(t *testing.T) {
	fixture.InEachPrecision(t, "sit-tiny.safetensors", func(t *testing.T, f fixture.File) {
		c, m := f.NewTrial(), fixture.Model(t, "sit-tiny.pt")
		w := m.Frozen(c.Graph)
		class := native(m, w, c.In("cfg.x"), c.In("cfg.tau"), c.In("cfg.labels"))
		null := native(m, w, c.In("cfg.x"), c.In("cfg.tau"), c.Graph.Table([]float32{10, 10}))
		c.ExpectImages("cfg.cond", class)
		c.ExpectImages("cfg.uncond", null)
		c.ExpectImages("cfg.out", class.Add(class.Sub(null).Mul(c.Graph.Table([]float32{0.5, 0.5, 0.5, 0}))))
		c.Run()
	})
}

func TestSampler(t *testing.T) {
	fixture.InEachPrecision(t, "sit-tiny.safetensors", func(t *testing.T, f fixture.File) {
		m := fixture.Model(t, "sit-tiny.pt")
		for name, guidance := range map[string]float64{"sample.plain": 1, "sample.guided": 1.5} {
			s, err := sample.New(t.Context(), gputest.Engine(t), m, sample.Options{
				Solver: sample.Heun, Steps: 8, Guidance: guidance, Batch: 2, Arithmetic: f.Engine.Arithmetic(),
			})
			require.NoError(t, err)
			x, err := s.Transform(t.Context(), f.Images("sample.noise"), f.Labels("sample.labels"))
			require.NoError(t, err)
			fixture.Near(t, name, f.Images(name), x, f.Bound(fixture.Outputs))
			if guidance == 1 {
				z, err := s.Invert(t.Context(), f.Images(name), f.Labels("sample.labels"))
				require.NoError(t, err)
				fixture.Near(t, "sample.inverted", f.Images("sample.inverted"), z, f.Bound(fixture.Outputs))
			}
			s.Close()
		}
	})
}

func TestANewStudentEqualsItsTeacher(t *testing.T) {
	c := fixture.Open(t, "sit-tiny.safetensors").NewTrial()
	m, err := fixture.Model(t, "sit-tiny.pt").NewStudent(0)
	require.NoError(t, err)
	time := c.In("cfg.tau").Reshape(-1, 1).Scale(-1).Shift(1)
	u := m.Velocity(m.Frozen(c.Graph), model.Input{Z: c.In("cfg.x"), R: time.Scale(0.3), T: time, Labels: c.In("cfg.labels")})
	got, err := check.Evaluate(t.Context(), c.Arena, u.Scale(-1))
	require.NoError(t, err)
	fixture.Near(t, "the student", c.Images("cfg.cond"), got[0], fixture.Outputs)
}

func fresh(t *testing.T, size string) *model.Model {
	t.Helper()
	n := sit.Sizes()[size]
	n.LearnSigma = true
	m, err := model.New(n, model.Description{
		Geometry: model.Geometry{Height: 32, Width: 32, Channels: 4}, Classes: model.Numbered(1000),
		Encoding: sit.LatentEncoding(), Path: sit.Path(),
	}, 0)
	require.NoError(t, err)
	return m
}

func TestPublishedSizes(t *testing.T) {
	for size, want := range map[string]struct {
		weights int
		gmacs   float64
	}{"s": {32_963_360, 6.06}, "b": {130_512_416, 23.01}, "l": {458_102_816, 80.70}, "xl": {675_129_632, 118.62}} {
		m := fresh(t, size)
		assert.Equal(t, want.weights, m.Size(), size)
		assert.InDelta(t, want.gmacs, m.FLOPs()/2e9, 0.005, size)
	}
}

func TestFreshPositions(t *testing.T) {
	table, err := fresh(t, "tiny").Weight("pos_embed")
	require.NoError(t, err)
	const row, column = 3, 5
	rate := math.Pow(10000, -1.0/16)
	token := slices.Collect(slices.Chunk(table, 64))[row*16+column]
	assert.InDeltaSlice(t, []float64{math.Sin(column * rate), math.Cos(column * rate), math.Sin(row * rate), math.Cos(row * rate)},
		[]float32{token[1], token[17], token[33], token[49]}, 1e-7)
}
