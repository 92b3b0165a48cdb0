package sample

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// A machine runs stages on one batch, on the device.
type machine struct {
	model   *model.Model
	options Options
	work    *gpu.Arena

	coefficients *gpu.Array   // of the current stage
	labels       *gpu.Array   // [B]
	state, probe *gpu.Array   // [B,D]
	history      []*gpu.Array // [B,D] each: the terms before the newest
	u, base      *gpu.Array   // [B,D]: the latest velocity, and with guidance the one before

	// A network's plan holds its weights, so classifier-free guidance runs one plan twice.
	evaluate, guide, update *gpu.Plan
}

// The places of a stage's numbers in the coefficients.
const (
	atR = iota
	atT
	atScale
	atGuided
	atOnU
	atOnZ
	atAdvance
	atLead           = atAdvance + blendSize
	coefficientCount = atLead + blendSize

	blendSize = order + 2
)

func (s stage) coefficients() (c []float32) {
	numbers := [coefficientCount]float64{
		atR: s.r, atT: s.T, atScale: s.Scale, atOnU: s.onU, atOnZ: s.onZ, atAdvance: s.advance.keep, atLead: s.lead.keep,
	}
	copy(numbers[atAdvance+1:], s.advance.weights[:])
	copy(numbers[atLead+1:], s.lead.weights[:])
	if s.guided {
		numbers[atGuided] = 1
	}
	for _, x := range numbers {
		c = append(c, float32(x))
	}
	return c
}

// compile makes the machine for options that are resolved. Auto can run any solver.
func (m *machine) compile(ctx context.Context, batch int) (err error) {
	a, o := m.work, m.options
	values := func() *gpu.Array { return a.Floats(batch, m.model.Geometry.Len()) }
	m.coefficients, m.labels = a.Floats(coefficientCount), a.Words(batch)
	m.state, m.probe, m.u, m.history = values(), values(), values(), nil
	if o.Solver.multistep() || o.Solver == Auto {
		for range order {
			m.history = append(m.history, values())
		}
	}
	if o.Guidance != 1 && !m.model.Student {
		m.base = values()
	}
	if m.update, err = a.Compile(ctx, m.updateGraph()); err != nil {
		return err
	}
	if m.evaluate, err = a.Compile(ctx, m.velocityGraph(m.model)); err != nil {
		return err
	}
	if m.guide = m.evaluate; o.Guide != nil {
		m.guide, err = a.Compile(ctx, m.velocityGraph(o.Guide))
	}
	return err
}

func (m *machine) coefficient(g *gpu.Graph, at int) *gpu.Tensor {
	return g.Read(m.coefficients).Slice(0, at, 1)
}

func (m *machine) velocityGraph(network *model.Model) *gpu.Graph {
	g, batch := m.work.Engine().Using(m.options.Arithmetic).NewGraph(), m.labels.Shape()[0]
	u := network.Velocity(network.Frozen(g), model.Input{
		Z:        g.Read(m.probe).Mul(m.coefficient(g, atScale)).Reshape(network.Geometry.Batch(batch)...),
		R:        m.coefficient(g, atR).Broadcast(batch, 1),
		T:        m.coefficient(g, atT).Broadcast(batch, 1),
		Guidance: g.Table([]float32{float32(m.options.Guidance)}).Broadcast(batch, 1),
		Labels:   g.Read(m.labels),
	})
	if m.base != nil {
		g.Write(m.base, g.Read(m.u))
	}
	g.Write(m.u, u.Reshape(batch, -1))
	return g
}

// updateGraph leaves out, not multiplies by zero, what a stage does not use: that
// may be the remains of a solve that diverged.
func (m *machine) updateGraph() *gpu.Graph {
	g := m.work.Engine().NewGraph()
	u := g.Read(m.u)
	if m.base != nil {
		push := make([]float32, m.model.Geometry.Len())
		for i := range push {
			if channels := m.model.Geometry.Channels; i%channels < cmp.Or(m.model.Path.GuidedChannels, channels) {
				push[i] = float32(m.options.Guidance - 1)
			}
		}
		u = u.Add(u.Sub(g.Read(m.base)).Mul(g.Table(push)).Where(m.coefficient(g, atGuided)))
	}
	z := g.Read(m.probe).Mul(m.coefficient(g, atScale))
	terms := []*gpu.Tensor{u.Mul(m.coefficient(g, atOnU)).Add(z.Mul(m.coefficient(g, atOnZ)))}
	for j, older := range m.history {
		terms = append(terms, g.Read(older))
		g.Write(older, terms[j])
	}
	blend := func(x *gpu.Tensor, at int) *gpu.Tensor {
		x = x.Mul(m.coefficient(g, at))
		for j, k := range terms {
			weight := m.coefficient(g, at+1+j)
			x = x.Add(k.Mul(weight).Where(weight))
		}
		return x
	}
	x := blend(g.Read(m.state), atAdvance)
	g.Write(m.state, x)
	g.Write(m.probe, blend(x, atLead))
	return g
}

// run takes the state through some stages, and returns its first rows, one for
// each label. They come with errNotFinite too.
func (m *machine) run(ctx context.Context, stages []stage, labels []int) ([]float32, error) {
	words := make([]uint32, m.labels.Shape()[0])
	for i, label := range labels {
		words[i] = uint32(label)
	}
	guideWords := words
	if guide := cmp.Or(m.options.Guide, m.model); m.options.Guide == nil || len(guide.Classes) == 0 {
		guideWords = slices.Repeat([]uint32{uint32(len(guide.Classes))}, len(words))
	}
	evaluate := func(plan *gpu.Plan, labels []uint32) error {
		if err := m.labels.UploadWords(labels); err != nil {
			return err
		}
		return plan.Run(ctx)
	}
	for _, s := range stages {
		err := m.coefficients.Upload(s.coefficients())
		if err == nil && s.guided && m.base != nil {
			err = evaluate(m.guide, guideWords)
		}
		if err == nil {
			err = evaluate(m.evaluate, words)
		}
		if err == nil {
			err = m.update.Run(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	x, err := m.state.Download(ctx)
	if err != nil {
		return nil, err
	}
	if x = x[:len(labels)*m.model.Geometry.Len()]; !model.Finite(x) {
		return x, errNotFinite
	}
	return x, nil
}

var errNotFinite = errors.New("the images are not finite: the model's weights, or the given noise, are damaged")
