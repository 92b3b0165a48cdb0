package check

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
)

// checkRandom holds the device's numbers to the host's.
func checkRandom(ctx context.Context, a *gpu.Arena, t *tally) error {
	const rows, cols = 5, 203
	var words []uint32
	var want []float64
	for row := range uint64(rows) {
		key := random.Key{Seed: 0xfeed_0000_beef, Purpose: random.PairNoise, Index: row << (9 * row)}
		w := key.Words()
		words = append(words, w[:]...)
		for col := range uint32(cols) {
			want = append(want, key.Normal(col / 4)[col%4])
		}
	}
	keys := a.Words(rows, 4)
	if err := keys.UploadWords(words); err != nil {
		return err
	}
	got, err := Evaluate(ctx, a, gpu.Normal(a.Engine().NewGraph().Read(keys), uint32(random.PairNoise), cols))
	if err == nil {
		t.compare("the noise", got[0], want, tolerance(1))
	}
	return err
}

// checkDropout holds the mask to its share, and to being the same for the value,
// the tangent and the gradient.
func checkDropout(ctx context.Context, a *gpu.Arena, t *tally) error {
	const n, share = 40_001, 0.25
	g := a.Engine().NewGraph()
	ones := g.Scalar(1).Broadcast(1, n)
	x := ones.WithTangent(ones)
	y := x.Dropout(share, g.Read(a.Words(1, 4)), 7)
	got, err := Evaluate(ctx, a, y, y.Tangent(), g.Gradients(y, x)[0])
	if err != nil {
		return err
	}
	want, dropped := make([]float64, n), 0.0
	for i, v := range got[0] {
		if want[i] = 1 / (1 - share); v == 0 {
			want[i], dropped = 0, dropped+1
		}
	}
	for i, what := range []string{"the value", "the tangent", "the gradient"} {
		t.compare(what, got[i], want, tolerance(1))
	}
	t.within("the share dropped", math.Abs(dropped/n-share), 4*math.Sqrt(share*(1-share)/n))
	return nil
}

// checkAdam runs good steps, clipped and not, among steps that must be skipped. Only a
// gradient that is not finite lowers the loss scale.
func checkAdam(ctx context.Context, a *gpu.Arena, t *tally) error {
	const n, rate, decay = 1003, 0.01, 0.75
	adam := gpu.Adam{
		Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, WeightDecay: 0.1, MaxNorm: 10,
		Counts: a.Words(4), Rates: a.Floats(2), Scale: a.Floats(1),
	}
	specs := []gpu.Spec{{Name: "unused", Shape: gpu.Shape{3}}, {Name: "w", Shape: gpu.Shape{n}}}
	for _, set := range []**gpu.Set{&adam.Weights, &adam.Gradient, &adam.First, &adam.Second, &adam.Average} {
		var err error
		if *set, err = a.NewSet(specs); err != nil {
			return err
		}
	}
	loss, g := a.Floats(1), a.Engine().NewGraph()
	adam.Step(g.Read(loss))
	plan, err := a.Compile(ctx, g)
	if err != nil {
		return err
	}

	rng := rand.New(rand.NewPCG(2, 3))
	w := normal(rng, gpu.Shape{n})
	first, second, average := make([]float64, n), make([]float64, n), make([]float64, n)
	err = errors.Join(adam.Weights.Array("w").Upload(w.float32s()), adam.Rates.Upload([]float32{rate, 1 - decay}))
	applied, scale := 0.0, 16.0
	err = errors.Join(err, adam.Scale.Upload([]float32{float32(scale)}))
	for _, step := range []struct{ loss, size, poison float64 }{
		{1, 5, 0}, {1, 1, math.NaN()}, {1, 0.1, 0}, {math.NaN(), 1, 0}, {1, 3, 0}, {math.Inf(1), 1, 0}, {1, 1, math.Inf(-1)},
	} {
		gradient := normal(rng, w.shape).apply(times(step.size))
		gradient.data[n-1] += step.poison
		err = errors.Join(err, adam.Gradient.Array("w").Upload(gradient.float32s()),
			loss.Upload([]float32{float32(step.loss)}), plan.Run(ctx))
		if step.poison != 0 {
			scale /= 2
		}
		if step.loss+step.poison != 1 {
			continue
		}
		applied++
		factor := min(1, adam.MaxNorm/(floats.Norm(gradient.data, 2)/scale+1e-6)) / scale
		for i, g := range gradient.data {
			g *= factor
			first[i] = adam.Beta1*first[i] + (1-adam.Beta1)*g
			second[i] = adam.Beta2*second[i] + (1-adam.Beta2)*g*g
			m, s := first[i]/(1-math.Pow(adam.Beta1, applied)), second[i]/(1-math.Pow(adam.Beta2, applied))
			w.data[i] -= rate * (m/(math.Sqrt(s)+adam.Epsilon) + adam.WeightDecay*w.data[i])
			average[i] = decay*average[i] + (1-decay)*w.data[i]
		}
	}
	for _, part := range []struct {
		name string
		set  *gpu.Set
		want []float64
	}{
		{"the weights", adam.Weights, w.data}, {"the average", adam.Average, average},
		{"the first moment", adam.First, first}, {"the second moment", adam.Second, second},
	} {
		got, failed := part.set.Array("w").Download(ctx)
		err = errors.Join(err, failed)
		t.compare(part.name, got, part.want, tolerance(1))
	}
	got, failed := adam.Scale.Download(ctx)
	err = errors.Join(err, failed)
	t.compare("the loss scale", got, []float64{scale}, 0)
	counts, failed := adam.Counts.DownloadWords(ctx)
	if err = errors.Join(err, failed); err == nil && [3]uint32(counts) != [3]uint32{3, 4, 2} {
		return fmt.Errorf("the steps applied, skipped and skipped in a row are %v, not [3 4 2]", counts[:3])
	}
	return err
}
