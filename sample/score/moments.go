package score

import (
	"fmt"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Moments gather a [Gaussian] from features as they come, in float64. The zero value
// is empty.
type Moments struct {
	Count int
	// The sums are taken about the first row, so that a large mean cancels nothing.
	origin, sum    []float64
	products, part mat.Dense
}

// Add takes rows of a size.
func (m *Moments) Add(rows []float32, size int) {
	x := matrix(rows, size)
	if m.Count == 0 {
		m.origin, m.sum = mat.Row(nil, 0, x), make([]float64, size)
		m.products.ReuseAs(size, size)
	}
	for i := range len(rows) / size {
		floats.Sub(x.RawRowView(i), m.origin)
		floats.Add(m.sum, x.RawRowView(i))
		m.Count++
	}
	m.part.Mul(x.T(), x) // unlike the symmetric product, it runs on every core
	m.products.Add(&m.products, &m.part)
}

// Gaussian has the divisor Count − 1.
func (m *Moments) Gaussian() (Gaussian, error) {
	if m.Count < 2 {
		return Gaussian{}, fmt.Errorf("a score needs two or more images, not %d", m.Count)
	}
	n, size := float64(m.Count), len(m.sum)
	var covariance mat.SymDense
	covariance.SymRankOne(mat.NewSymDense(size, m.products.RawMatrix().Data), -1/n, mat.NewVecDense(size, m.sum))
	covariance.ScaleSym(1/(n-1), &covariance)
	return Gaussian{floats.AddScaledTo(make([]float64, size), m.origin, 1/n, m.sum), &covariance}, nil
}

func matrix(rows []float32, size int) *mat.Dense {
	data := make([]float64, len(rows))
	for i, v := range rows {
		data[i] = float64(v)
	}
	return mat.NewDense(len(rows)/size, size, data)
}
