// Package score measures how far generated images are from real ones.
package score

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// A Gaussian is the mean and covariance of some features.
type Gaussian struct {
	Mean       []float64
	Covariance *mat.SymDense
}

var errEigen = errors.New("the eigenvalues of a covariance did not converge")

// Frechet is |μ₁ − μ₂|² + tr Σ₁ + tr Σ₂ − 2·Σᵢ √λᵢ, where λ are the eigenvalues
// of Σ₁Σ₂. They are also those of the symmetric Lᵀ·Σ₂·L, for Σ₁ = L·Lᵀ, so no
// general matrix root is needed and either covariance may be singular.
func Frechet(a, b Gaussian) (float64, error) {
	n := len(a.Mean)
	if len(b.Mean) != n {
		return 0, fmt.Errorf("statistics of %d and %d features cannot be compared", n, len(b.Mean))
	}
	var eigen mat.EigenSym
	if !eigen.Factorize(a.Covariance, true) {
		return 0, errEigen
	}
	var l, product mat.Dense
	eigen.VectorsTo(&l)
	l.Mul(&l, mat.NewDiagDense(n, roots(eigen.Values(nil))))
	product.Product(l.T(), b.Covariance, &l)
	if !eigen.Factorize(mat.NewSymDense(n, product.RawMatrix().Data), false) {
		return 0, errEigen
	}
	gap := floats.Distance(a.Mean, b.Mean, 2)
	return gap*gap + a.Covariance.Trace() + b.Covariance.Trace() - 2*floats.Sum(roots(eigen.Values(nil))), nil
}

// roots takes square roots in place. Rounding can leave an eigenvalue below zero.
func roots(values []float64) []float64 {
	for i, v := range values {
		values[i] = math.Sqrt(max(v, 0))
	}
	return values
}
