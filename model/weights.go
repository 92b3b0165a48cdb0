package model

import (
	"hash/fnv"
	"math"
	"strconv"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/random"
)

// A Param is one weight tensor of a network.
type Param struct {
	gpu.Spec
	Init Init
	// Fixed weights are stored, and never trained.
	Fixed bool
	// Constrain, if set, is forced on the weight after each training step. It sees
	// the weight as a matrix, with the first axis for its rows.
	Constrain func(*gpu.Tensor) *gpu.Tensor
}

// An Init fills a fresh weight, given a stream of random numbers of its own.
type Init func(data []float32, shape gpu.Shape, key random.Key)

// Zeros leaves a weight at zero.
func Zeros([]float32, gpu.Shape, random.Key) {}

// Normal draws from N(0, std²).
func Normal(std float64) Init {
	return func(data []float32, _ gpu.Shape, key random.Key) {
		fill(data, key.Normal, func(x float64) float64 { return std * x })
	}
}

// Uniform draws from between low and high.
func Uniform(low, high float64) Init {
	return func(data []float32, _ gpu.Shape, key random.Key) {
		fill(data, key.Uniform, func(u float64) float64 { return low + (high-low)*u })
	}
}

// FanIn draws uniformly from ±gain/√in, for a weight [out,in…].
func FanIn(gain float64) Init {
	return func(data []float32, shape gpu.Shape, key random.Key) {
		bound := gain / math.Sqrt(float64(shape[1:].Len()))
		Uniform(-bound, bound)(data, shape, key)
	}
}

// Xavier draws uniformly from ±√(6/(in + out)), for a weight [out,in…].
func Xavier(data []float32, shape gpu.Shape, key random.Key) {
	bound := math.Sqrt(6 / float64(shape[0]+shape[1:].Len()))
	Uniform(-bound, bound)(data, shape, key)
}

func fill(data []float32, block func(uint32) [4]float64, transform func(float64) float64) {
	var numbers [4]float64
	for i := range data {
		if i%4 == 0 {
			numbers = block(uint32(i / 4))
		}
		data[i] = float32(transform(numbers[i%4]))
	}
}

func (p Param) initial(seed uint64) []float32 {
	name := fnv.New64a()
	name.Write([]byte(p.Name))
	data := make([]float32, p.Shape.Len())
	p.Init(data, p.Shape, random.Key{Seed: seed, Purpose: random.Weights, Index: name.Sum64()})
	return data
}

// Weights hands a network its weights by name, as tensors of one graph.
type Weights struct {
	prefix string
	get    func(Param) *gpu.Tensor
}

// In narrows the names to one part of the network: w.In("blocks").At(3) puts
// "blocks.3." before them.
func (w Weights) In(name string) Weights { return Weights{w.prefix + name + ".", w.get} }

// At is [Weights.In] for a numbered part.
func (w Weights) At(i int) Weights { return w.In(strconv.Itoa(i)) }

// Param is the weight of that name. Ask for each only once.
func (w Weights) Param(name string, init Init, shape ...int) *gpu.Tensor {
	return w.Constrained(name, init, nil, shape...)
}

// Constrained is a weight that training passes through constrain after each step.
func (w Weights) Constrained(name string, init Init, constrain func(*gpu.Tensor) *gpu.Tensor, shape ...int) *gpu.Tensor {
	return w.get(Param{Name: w.prefix + name, Shape: shape, Init: init, Constrain: constrain})
}

// Fixed is a weight that is never trained.
func (w Weights) Fixed(name string, init Init, shape ...int) *gpu.Tensor {
	return w.get(Param{Name: w.prefix + name, Shape: shape, Init: init, Fixed: true})
}

// Project is x·weightᵀ, from x […,in] to […,out].
func (w Weights) Project(x *gpu.Tensor, out int, init Init) *gpu.Tensor {
	return x.MatMul(w.Param("weight", init, out, x.Dim(-1)).T())
}

// Linear is x·weightᵀ + bias. The bias starts at zero.
func (w Weights) Linear(x *gpu.Tensor, out int, init Init) *gpu.Tensor {
	return w.Project(x, out, init).Add(w.Param("bias", Zeros, out))
}
