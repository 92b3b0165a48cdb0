package gpu

import (
	"errors"
	"math"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/shaders"
)

// Adam is the optimiser's fixed settings and its state on the device.
type Adam struct {
	Beta1, Beta2 float64
	Epsilon      float64
	WeightDecay  float64 // decoupled, as in AdamW
	MaxNorm      float64 // the gradient is clipped to this length; 0 for never

	// Five sets of the same specs. Average is the weights' moving average.
	Weights, Gradient, First, Second, Average *Set
	// Counts is uint32 [4]: the steps applied, the steps skipped, and the
	// steps skipped since the last one applied.
	Counts *Array
	// Rates is float32 [2]: the learning rate, and 1 − the average's decay.
	Rates *Array
	// Scale, if set, is float32 [1]: what the loss is multiplied by before its gradient is
	// taken, to keep that within half precision's range. A step divides by it, halves it
	// after an overflow, and doubles it every thousand steps.
	Scale *Array
}

// Step adds one update to loss's graph, which must not otherwise use the state.
// If the loss [1] or any gradient is not finite, the step is counted as skipped
// and changes nothing else. It returns 1 or 0 for applied or skipped, and the
// gradient's length before clipping, both [1].
func (a Adam) Step(loss *Tensor) (applied, norm *Tensor) {
	g := loss.graph
	if err := a.check(); err != nil {
		return g.Fail(err), loss
	}
	var squared *Tensor
	for _, pack := range a.Gradient.packs {
		squared = squared.plus(g.Read(pack).Mul(g.Read(pack)).Sum(0))
	}
	begin := shaders.AdamBegin{
		Scaled: a.Scale != nil, MaxNorm: a.MaxNorm,
		LogBeta1: max(math.Log(a.Beta1), -100), LogBeta2: max(math.Log(a.Beta2), -100),
	}
	length := ir.Dense(&ir.Value{Elem: f32, Len: 1}, Shape{1})
	operands := []ir.Operand{squared.as("squared_norm"), loss.as("loss"), a.Counts.updated("counts"), {Name: "norm", View: length, Stored: true}}
	if begin.Scaled {
		operands = append(operands, a.Scale.updated("scale"))
	}
	verdict := g.kernel(Shape{4}, begin, operands...)
	length.Value.Node = verdict.view.Value.Node

	for i, weights := range a.Weights.packs {
		body := shaders.Adam{
			Rows: 1, Cols: weights.data.Shape.Len(),
			OneMinusBeta1: 1 - a.Beta1, OneMinusBeta2: 1 - a.Beta2,
			Epsilon: a.Epsilon, WeightDecay: a.WeightDecay,
		}
		g.work.Nodes = append(g.work.Nodes, &ir.Node{Body: body, Operands: []ir.Operand{
			verdict.as("verdict"), g.Read(a.Rates).as("rates"), g.Read(a.Gradient.packs[i]).as("gradient"),
			weights.updated("weights"), a.First.packs[i].updated("first"),
			a.Second.packs[i].updated("second"), a.Average.packs[i].updated("average"),
		}})
	}
	return verdict.Slice(0, 0, 1), g.tensor(length)
}

func (a Adam) check() error {
	if err := errors.Join(a.Counts.holds(u32), a.Rates.holds(f32)); err != nil {
		return err
	}
	if a.Scale != nil && a.Scale.holds(f32) != nil {
		return a.Scale.holds(f32)
	}
	alike := func(p, q *Array) bool { return p.data.Shape.Len() == q.data.Shape.Len() }
	for _, set := range []*Set{a.Gradient, a.First, a.Second, a.Average} {
		if len(set.packs) == 0 || !slices.EqualFunc(set.packs, a.Weights.packs, alike) {
			return errors.New("adam: the five sets must have the same specs, and some")
		}
	}
	if a.Counts.data.Shape.Len() != 4 || a.Rates.data.Shape.Len() != 2 {
		return errors.New("adam: want 4 counts and 2 rates")
	}
	return nil
}

// updated makes an array an operand that a kernel reads and stores in place.
func (a *Array) updated(name string) ir.Operand {
	return ir.Operand{Name: name, View: a.data.View(), Stored: true}
}
