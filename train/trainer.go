// Package train trains teachers by flow matching and students by MeanFlow.
//
// Pretraining, reflow and MeanFlow differ only in their [Source] and their
// target, and share one loop. A step accumulates the gradient over micro-batches,
// and then updates the weights. [Run] adds checkpoints and a log to a [Trainer].
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/ranks"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// A Trainer holds a model and its optimiser on a device. It is for one goroutine
// at a time.
type Trainer struct {
	model    *model.Model
	source   Source
	settings Settings
	step     int // steps taken
	ranks    *ranks.Group
	bucket   []float32 // of the gradient, on its way to the other ranks

	state, work *gpu.Arena
	adam        gpu.Adam
	measures    *gpu.Array // [3]: a step's loss and two errors; see measure
	totals      *gpu.Array // [5]: those, the gradient's norm and 1, summed over applied steps

	microBatch    int
	parts         []microBatch
	images, noise []float32   // a micro-batch on its way to the device
	update        []*gpu.Plan // the optimiser's step, and then the weights' constraints
}

// New uploads a model and compiles its training step. Close the trainer after use.
func New(ctx context.Context, e *gpu.Engine, m *model.Model, source Source, s Settings) (_ *Trainer, err error) {
	if s.Arithmetic, _, err = settle(ctx, e, m, source, s, nil); err != nil {
		return nil, err
	}
	return newReplica(ctx, e, m, source, s, nil)
}

// newReplica makes a trainer that takes its rank's share of each batch, in a settled arithmetic.
func newReplica(ctx context.Context, e *gpu.Engine, m *model.Model, source Source, s Settings, group *ranks.Group) (_ *Trainer, err error) {
	if err := compatible(m, source, s); err != nil {
		return nil, err
	}
	if s.Batch < group.Size() {
		return nil, settings.Errorf("a batch of %d cannot be shared by %d ranks", s.Batch, group.Size())
	}
	s, e = s.resolve(m), e.Using(s.Arithmetic)
	t := &Trainer{model: m, source: source, settings: s, ranks: group, state: e.NewArena(), work: e.NewArena()}
	defer func() {
		if err != nil {
			t.Close()
		}
	}()

	t.adam = gpu.Adam{
		Beta1: s.Beta1, Beta2: s.Beta2, Epsilon: 1e-8, WeightDecay: s.WeightDecay, MaxNorm: s.MaxNorm,
		Counts: t.state.Words(4), Rates: t.state.Floats(2),
	}
	if s.Precision == gpu.Half {
		t.adam.Scale = t.state.Floats(1)
	}
	if err := t.setLossScale(firstLossScale(m, s)); err != nil {
		return nil, err
	}
	for _, set := range []**gpu.Set{&t.adam.Weights, &t.adam.Gradient, &t.adam.First, &t.adam.Second, &t.adam.Average} {
		if *set, err = t.state.NewSet(m.Specs()); err != nil {
			return nil, err
		}
	}
	if !e.Offline() {
		if err := m.Upload(ctx, t.adam.Weights, t.adam.Average); err != nil {
			return nil, err
		}
	}
	t.measures, t.totals = t.state.Floats(3), t.state.Floats(5)
	for _, g := range t.updateGraphs() {
		plan, err := t.state.Compile(ctx, g)
		if err != nil {
			return nil, err
		}
		t.update = append(t.update, plan)
	}
	first, end := group.Share(s.Batch)
	t.microBatch, err = t.work.Fit(ctx, min(cmp.Or(s.MicroBatch, s.Batch), end-first), func(size int) error { return t.compile(ctx, size) })
	if err != nil {
		return nil, err
	}
	t.images, t.noise = make([]float32, t.microBatch*m.Geometry.Len()), make([]float32, t.microBatch*m.Geometry.Len())
	return t, nil
}

func compatible(m *model.Model, source Source, s Settings) error {
	switch {
	case source.Len() == 0:
		return errors.New("there are no images to train on")
	case source.Geometry() != m.Geometry:
		return fmt.Errorf("the images are %v, and the model is for %v", source.Geometry(), m.Geometry)
	case s.Objective == MeanFlow && !m.Student:
		return errors.New("MeanFlow trains a student, and this model has no input for r")
	case s.Rho != 0 && !m.Prior.Unit():
		return errors.New("injected noise keeps only a unit Gaussian prior as it is, and this model's is a mixture")
	}
	return s.Check()
}

// compile builds a plan for each kind of micro-batch. The first of a step
// overwrites the gradient, which saves clearing it, and the others add to it.
func (t *Trainer) compile(ctx context.Context, size int) (err error) {
	type kind struct {
		rows, intervals int
		first           bool
	}
	known := map[kind]microBatch{}
	first, end := t.ranks.Share(t.settings.Batch)
	t.parts = t.settings.divide(first, end, size)
	for i := range t.parts {
		part := &t.parts[i]
		k := kind{len(part.places), part.intervals, i == 0}
		if same, ok := known[k]; ok {
			part.inputs, part.plan = same.inputs, same.plan
			continue
		}
		part.inputs = t.newInputs(k.rows)
		if part.plan, err = t.work.Compile(ctx, t.accumulateGraph(*part, k.first)); err != nil {
			return err
		}
		known[k] = *part
	}
	return nil
}

func (t *Trainer) accumulateGraph(part microBatch, first bool) *gpu.Graph {
	g := t.work.Engine().NewGraph()
	store := g.Accumulate
	if first {
		store = g.Write
	}
	u, target := t.rows(g, part).predict(t.model, t.model.Trained(g, t.adam.Weights))
	t.storeGradient(meanSquare(u.Sub(target)), part, store)
	return g
}

// storeGradient stores the measures and the gradient of the rows' loss.
func (t *Trainer) storeGradient(squared *gpu.Tensor, part microBatch, store func(*gpu.Array, *gpu.Tensor)) {
	g := squared.Graph()
	loss := t.settings.loss(squared)
	store(t.measures, t.measure(loss.Detach(), squared.Detach(), part))

	if t.adam.Scale != nil {
		loss = loss.Mul(g.Read(t.adam.Scale))
	}
	specs := t.model.Specs()
	weights := make([]*gpu.Tensor, len(specs))
	for i, spec := range specs {
		weights[i] = g.Read(t.adam.Weights.Array(spec.Name))
	}
	for i, gradient := range g.Gradients(loss, weights...) {
		if gradient != nil {
			store(t.adam.Gradient.Array(specs[i].Name), gradient)
		}
	}
}

func (t *Trainer) updateGraphs() []*gpu.Graph {
	g := t.state.Engine().NewGraph()
	measures := g.Read(t.measures)
	applied, norm := t.adam.Step(measures.Slice(0, 0, 1))
	g.Accumulate(t.totals, measures.Concat(0, norm).Concat(0, applied).Where(applied))
	flag := t.state.Floats(1)
	g.Write(flag, applied)

	after := t.state.Engine().NewGraph()
	for _, p := range t.model.Params() {
		if p.Constrain != nil {
			array := t.adam.Weights.Array(p.Name)
			w := after.Read(array).Reshape(p.Shape[0], -1)
			after.Write(array, w.Add(p.Constrain(w).Sub(w).Where(after.Read(flag))).Reshape(p.Shape...))
		}
	}
	return []*gpu.Graph{g, after}
}

// Step submits one training step, and does not wait for the device. If ctx ends
// first, the step has not happened.
func (t *Trainer) Step(ctx context.Context) error {
	for i, part := range t.parts {
		err := t.load(part, t.step)
		if err == nil && t.ranks != nil && i == len(t.parts)-1 {
			err = t.runAndSum(ctx, part.plan)
		} else if err == nil {
			err = part.plan.Run(ctx)
		}
		if err != nil {
			return err
		}
	}
	s := t.settings
	if err := t.adam.Rates.Upload([]float32{float32(s.rate(t.step)), float32(1 - s.averageDecay(t.step))}); err != nil {
		return err
	}
	for _, plan := range t.update {
		if err := plan.Run(context.WithoutCancel(ctx)); err != nil { // never half an update
			return err
		}
	}
	if t.step++; t.ranks != nil && (t.step%compareEvery == 1 || t.step == s.Steps) {
		return t.compareReplicas(context.WithoutCancel(ctx))
	}
	return nil
}

// Model is the trained model: the moving average of the weights. It reads them
// from the device, so it lasts only as long as the trainer.
func (t *Trainer) Model(ctx context.Context) *model.Model {
	m := t.model.On(ctx, t.adam.Average)
	m.NullClass = m.NullClass || t.settings.LabelDrop > 0
	_, coupled := t.source.(Coupled)
	m.Rectified = coupled && !m.Student
	return m
}

// Plans are the plans of one step, in order, for profiling.
func (t *Trainer) Plans() (plans []*gpu.Plan) {
	for _, part := range t.parts {
		plans = append(plans, part.plan)
	}
	return append(plans, t.update...)
}

// FLOPs is the arithmetic of one step.
func (t *Trainer) FLOPs() (flops float64) {
	for _, plan := range t.Plans() {
		for _, k := range plan.Kernels() {
			flops += k.FLOPs
		}
	}
	return flops
}

// Close frees the trainer's device memory.
func (t *Trainer) Close() {
	t.work.Release()
	t.state.Release()
}
