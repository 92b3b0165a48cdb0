package score

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Components are the leading principal components of a set of real images, with
// pixels in [−1, 1]. They give a Fréchet distance that needs no network. It sees
// shapes and brightness, and is blind to fine texture.
type Components struct {
	Mean      []float64 // [D]
	Axes      []float64 // [K,D], orthonormal rows
	Variances []float64 // [K], along each axis
}

// Components finds the first k.
func (g Gaussian) Components(k int) (Components, error) {
	var eigen mat.EigenSym
	if !eigen.Factorize(g.Covariance, true) {
		return Components{}, errEigen
	}
	var vectors mat.Dense
	eigen.VectorsTo(&vectors)
	c, values := Components{Mean: g.Mean}, eigen.Values(nil) // ascending
	for i := len(values) - 1; i >= max(len(values)-k, 0); i-- {
		c.Axes = append(c.Axes, mat.Col(nil, i, &vectors)...)
		c.Variances = append(c.Variances, values[i])
	}
	return c, nil
}

// Project maps images [N,D] to their places [N,K] along the axes.
func (c Components) Project(images []float32) (places []float32) {
	x := matrix(images, len(c.Mean))
	for i := range len(images) / len(c.Mean) {
		floats.Sub(x.RawRowView(i), c.Mean)
	}
	var product mat.Dense
	product.Mul(x, mat.NewDense(len(c.Variances), len(c.Mean), c.Axes).T())
	for _, v := range product.RawMatrix().Data {
		places = append(places, float32(v))
	}
	return places
}

// Gaussian is that of the real images' places.
func (c Components) Gaussian() Gaussian {
	k := len(c.Variances)
	g := Gaussian{make([]float64, k), mat.NewSymDense(k, nil)}
	g.Covariance.CopySym(mat.NewDiagDense(k, c.Variances))
	return g
}

// Distance is the Fréchet distance from the real images to others, on the
// components. It is biased upwards for few images, so compare equal counts.
func (c Components) Distance(images []float32) (float64, error) {
	var m Moments
	m.Add(c.Project(images), len(c.Variances))
	g, err := m.Gaussian()
	if err != nil {
		return 0, err
	}
	return Frechet(c.Gaussian(), g)
}
