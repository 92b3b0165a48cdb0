package edm2

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/remeanflow/remeanflow/model"
)

const timeWeight = "unet.emb_noise.weight"

// Refit implements [model.Refitter]. MeanFlow's target holds the network's
// derivative along t, and that of ln σ is unbounded at both ends. So the time
// embedding is fitted anew, to give from t what it gave from ln(σ)/4 (the paper's
// appendix A).
//
// The embedding is linear in its weight, whose rows have length 1. So where the
// paper takes 10,000 steps of Adam, this solves the least squares on the sphere.
// The error is the root mean square of the misfit, over that of the embedding.
func (n Network) Refit(m *model.Model) (model.Network, map[string][]float32, float64, error) {
	if n.RawTime {
		return n, nil, 0, nil
	}
	freqs, freqsErr := m.Weight("unet.emb_fourier.freqs")
	phases, phasesErr := m.Weight("unet.emb_fourier.phases")
	stored, storedErr := m.Weight(timeWeight)
	if err := errors.Join(freqsErr, phasesErr, storedErr); err != nil {
		return nil, nil, 0, err
	}

	// Chebyshev nodes crowd at the ends, where ln σ changes fastest.
	const nodes, first, last = 2048, minSigma / (1 + minSigma), maxSigma / (1.0 + maxSigma)
	before, after := mat.NewDense(nodes, n.Features, nil), mat.NewDense(nodes, n.Features, nil)
	for i := range nodes {
		t := first + (last-first)*(1-math.Cos(math.Pi*(float64(i)+0.5)/nodes))/2
		for j := range n.Features {
			f, phase := float64(freqs[j]), float64(phases[j])
			before.Set(i, j, math.Sqrt2*math.Cos(f*math.Log(t/(1-t))/4+phase))
			after.Set(i, j, math.Sqrt2*math.Cos(f*t+phase))
		}
	}
	fit, err := newSphereFit(after)
	if err != nil {
		return nil, nil, 0, err
	}

	root := math.Sqrt(float64(n.Features))
	refitted := make([]float32, len(stored))
	var misfit, size float64
	for base := 0; base < len(stored); base += n.Features {
		row := mat.NewVecDense(n.Features, nil)
		for j := range n.Features {
			row.SetVec(j, float64(stored[base+j]))
		}
		row.ScaleVec(1/(row.Norm(2)+epsilon*root), row)

		var want, got mat.VecDense
		want.MulVec(before, row)
		row = fit.solve(&want)
		got.MulVec(after, row)
		got.SubVec(&got, &want)
		misfit, size = misfit+mat.Dot(&got, &got), size+mat.Dot(&want, &want)
		for j := range n.Features {
			refitted[base+j] = float32(root * row.AtVec(j))
		}
	}
	n.RawTime = true
	return n, map[string][]float32{timeWeight: refitted}, math.Sqrt(misfit / max(size, math.SmallestNonzeroFloat64)), nil
}

// A sphereFit minimises ‖A·w − y‖ over ‖w‖ = 1. With AᵀA = V·diag(λ)·Vᵀ and
// c = VᵀAᵀy, the answer is w = V·(c/(λ − λ₀ + μ)) for the μ ≥ 0 that gives it
// length 1, where λ₀ is the least eigenvalue.
type sphereFit struct {
	projection, vectors mat.Dense // VᵀAᵀ and V
	values              []float64 // ascending
}

func newSphereFit(a *mat.Dense) (*sphereFit, error) {
	var gram mat.SymDense
	var eigen mat.EigenSym
	gram.SymOuterK(1, a.T())
	if math.IsNaN(gram.Trace()) || !eigen.Factorize(&gram, true) {
		return nil, errors.New("the time embedding cannot be refitted: its Fourier features are damaged")
	}
	f := &sphereFit{values: eigen.Values(nil)}
	eigen.VectorsTo(&f.vectors)
	f.projection.Mul(f.vectors.T(), a.T())
	return f, nil
}

func (f *sphereFit) solve(y mat.Vector) *mat.VecDense {
	var c, w mat.VecDense
	c.MulVec(&f.projection, y)
	u := make([]float64, c.Len())
	length := func(logMu float64) float64 {
		mu := math.Exp(logMu)
		for i, value := range f.values {
			u[i] = c.AtVec(i) / (value - f.values[0] + mu)
		}
		return floats.Norm(u, 2)
	}
	low, high := -20.0, 30.0
	for range 60 {
		if middle := (low + high) / 2; length(middle) > 1 {
			low = middle
		} else {
			high = middle
		}
	}
	// If even μ ≈ 0 leaves it short, the rest goes where A sees least of it.
	reached := length(high)
	u[0] = math.Copysign(math.Sqrt(max(1-reached*reached, 0)+u[0]*u[0]), u[0])
	w.MulVec(&f.vectors, mat.NewVecDense(len(u), u))
	return &w
}
