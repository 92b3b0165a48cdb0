package score

import (
	"fmt"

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

// FitComponents finds the first k components of images, each of size bytes.
func FitComponents(pixels []byte, size, k int) (Components, error) {
	x, err := matrix(pixels, size)
	if err != nil {
		return Components{}, err
	}
	g := Fit(x)
	var eigen mat.EigenSym
	if !eigen.Factorize(g.Covariance, true) {
		return Components{}, errEigen
	}
	var vectors mat.Dense
	eigen.VectorsTo(&vectors)
	c, values := Components{Mean: g.Mean}, eigen.Values(nil) // ascending
	for i := size - 1; i >= max(size-k, 0); i-- {
		c.Axes = append(c.Axes, mat.Col(nil, i, &vectors)...)
		c.Variances = append(c.Variances, values[i])
	}
	return c, nil
}

// Distance is the Fréchet distance from the real images to others, on the
// components. It is biased upwards for few images, so compare equal counts.
func (c Components) Distance(pixels []byte) (float64, error) {
	size, k := len(c.Mean), len(c.Variances)
	x, err := matrix(pixels, size)
	if err != nil {
		return 0, err
	}
	for i := range len(pixels) / size {
		floats.Sub(x.RawRowView(i), c.Mean)
	}
	var features mat.Dense
	features.Mul(x, mat.NewDense(k, size, c.Axes).T())

	reference := Gaussian{make([]float64, k), mat.NewSymDense(k, nil)}
	reference.Covariance.CopySym(mat.NewDiagDense(k, c.Variances))
	return Frechet(reference, Fit(&features))
}

func matrix(pixels []byte, size int) (*mat.Dense, error) {
	if len(pixels) < 2*size || len(pixels)%size != 0 {
		return nil, fmt.Errorf("%d bytes are not two or more images of %d", len(pixels), size)
	}
	data := make([]float64, len(pixels))
	for i, p := range pixels {
		data[i] = float64(p)/127.5 - 1
	}
	return mat.NewDense(len(pixels)/size, size, data), nil
}
