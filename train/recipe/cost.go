package recipe

// A Unit is what one pair or one pass costs.
type Unit struct {
	// Forward is the multiply-adds of the teacher on one image.
	Forward float64
	// Synthetic and Real are what a pair costs, in such passes.
	Synthetic, Real float64
}

// A Cost is the multiply-adds of a job, as the paper's appendix B counts them.
type Cost struct{ Pretraining, Pairs, Training float64 }

// The passes of one image in a training step. A backward pass counts as two, the
// derivative along the flow as none, and guidance adds two forward ones.
const (
	plainPasses  = 1 + 2
	guidedPasses = 3 + 2
)

func (u Unit) training(steps, batch, passes int) float64 {
	return float64(steps) * float64(batch*passes) * u.Forward
}

// passes are those of one image in a student's step.
func (r Recipe) passes(guided bool) (n int) {
	if n = plainPasses; guided {
		n = guidedPasses
	}
	if r.Distill.Method == Distilled { // the teacher's
		n++
	}
	return n
}

// Cost is that of all the recipe's stages.
func (r Recipe) Cost(u Unit) (c Cost) {
	if r.Teacher == "" {
		c.Pretraining = u.training(r.Pretrain.Steps, r.Pretrain.Batch, plainPasses)
	}
	if r.Distill.Method.paired() {
		c.Pairs = (float64(r.Couple.Count)*u.Synthetic + float64(r.Couple.Real)*u.Real) * u.Forward
	}
	if r.Distill.From == "" {
		c.Training = u.training(r.Distill.Steps, r.Distill.Batch, r.passes(false))
	}
	for _, stage := range r.guidedStages() {
		c.Training += u.training(stage.Steps, stage.Batch, r.passes(true))
	}
	return c
}
