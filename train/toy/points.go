package toy

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/remeanflow/remeanflow/model"
)

func plane() model.Geometry { return model.Geometry{Height: 1, Width: 1, Channels: 2} }

// mixture has an upper and a lower mode at some x.
func mixture(x float32, ratio float64) model.Prior {
	return model.Prior{Means: [][]float32{{x, 2}, {x, -2}}, Weights: []float64{1, ratio}, Deviation: 0.35}
}

// draw returns points [n,2] of a mixture. Each stream of a seed gives others.
func draw(p model.Prior, seed, stream uint64, n int) (x []float32) {
	r := rand.New(rand.NewPCG(seed, stream))
	for range n {
		mean := p.Means[0]
		if r.Float64()*floats.Sum(p.Weights) > p.Weights[0] {
			mean = p.Means[1]
		}
		x = append(x, mean[0]+float32(p.Deviation*r.NormFloat64()), mean[1]+float32(p.Deviation*r.NormFloat64()))
	}
	return x
}

// points [N,2] are a train.Source.
type points []float32

func (p points) Len() int               { return len(p) / 2 }
func (points) Geometry() model.Geometry { return plane() }
func (points) Digest() string           { return "points" }

func (p points) Example(i int, _ uint64, x []float32) (label int, err error) {
	copy(x, p[2*i:])
	return 0, nil
}

// pairs are points that a flow made from a seed's noise, as a train.Coupled.
type pairs struct {
	points
	seed uint64
}

func (pairs) Noise(i int, _ []float32) (place int, err error) { return i, nil }
func (p pairs) NoiseSeed() uint64                             { return p.seed }
func (pairs) StoresNoise() bool                               { return false }

// stray reports whether a point is over four deviations from every mean, as 0.03%
// of the mixture's own are.
func stray(point []float32, p model.Prior) bool {
	return !slices.ContainsFunc(p.Means, func(mean []float32) bool {
		return math.Hypot(float64(point[0]-mean[0]), float64(point[1]-mean[1])) <= 4*p.Deviation
	})
}

func outliers(x []float32, p model.Prior) float64 {
	count := 0
	for point := range slices.Chunk(x, 2) {
		if stray(point, p) {
			count++
		}
	}
	return float64(count) / float64(len(x)/2)
}

// slicedDistance is the mean, over directions, of the 1-Wasserstein distance between
// two equally large sets' projections.
func slicedDistance(a, b []float32) (distance float64) {
	const directions = 32
	for i := range directions {
		sin, cos := math.Sincos(math.Pi * float64(i) / directions)
		project := func(x []float32) (line []float64) {
			for point := range slices.Chunk(x, 2) {
				line = append(line, cos*float64(point[0])+sin*float64(point[1]))
			}
			slices.Sort(line)
			return line
		}
		distance += floats.Distance(project(a), project(b), 1) / float64(len(a)/2*directions)
	}
	return distance
}
