package shaders

import "image"

// Elementwise is the body of a kernel that is all tail.
type Elementwise struct{ Quads }

// Embedding looks up the rows ids of table.
type Embedding struct{ Quads }

// Random draws standard normal numbers, a row for each row of keys.
type Random struct {
	Quads
	Purpose   uint32
	Rotations [5][4][2]int // Threefry's constants, by key injection and round
}

// Sum is what the two summing kernels share.
type Sum struct {
	Length  int  // terms in all
	Chunk   int  // terms in each part of the result
	Product bool // the terms are x·y, not x
}

// SumColumns sums the middle axis of a three-axis tensor.
type SumColumns struct {
	Quads
	Sum
}

// SumRows sums the last axis.
type SumRows struct {
	Teams
	Sum
}

// Softmax normalises the exponentials of each row of x.
type Softmax struct {
	Teams
	Cols int
}

// Norm normalises each row of x, with its tangent or gradient.
type Norm struct {
	Teams
	Centred  bool
	Cols     int
	Epsilon  float64
	DualRows int  // rows of dx
	Gradient bool // the result is dy, not y
}

// Pool reduces the 3×3 windows of images x.
type Pool struct {
	Quads
	In, Out         image.Point
	Stride, Padding int
	Max             bool // the largest, not the mean
}

// AdamBegin decides whether a step is applied, and with what factors.
type AdamBegin struct {
	Scaled             bool // there is a loss scale
	MaxNorm            float64
	LogBeta1, LogBeta2 float64
}

// Adam updates one pack of parameters.
type Adam struct {
	Quads
	OneMinusBeta1, OneMinusBeta2 float64
	Epsilon, WeightDecay         float64
}

func (Elementwise) Name() string { return "elementwise" }
func (Embedding) Name() string   { return "embedding" }
func (Random) Name() string      { return "random" }
func (SumColumns) Name() string  { return "sum_columns" }
func (SumRows) Name() string     { return "sum_rows" }
func (Softmax) Name() string     { return "softmax" }
func (Norm) Name() string        { return "norm" }
func (Pool) Name() string        { return "pool" }
func (AdamBegin) Name() string   { return "adam_begin" }
func (Adam) Name() string        { return "adam" }

func (s SumColumns) Iterations() int { return s.Chunk + 1 }
func (s SumRows) Iterations() int    { return s.pass(s.Chunk) }
func (s Softmax) Iterations() int    { return 3 * s.pass(s.Cols) }
func (n Norm) Iterations() int       { return 3 * n.pass(n.Cols) }
func (Pool) Iterations() int         { return 10 }
func (AdamBegin) Iterations() int    { return 0 }
func (AdamBegin) Workgroups() int    { return 1 }

func (s SumRows) WithBarriers() Body { s.Subgroups = false; return s }
func (s Softmax) WithBarriers() Body { s.Subgroups = false; return s }
func (n Norm) WithBarriers() Body    { n.Subgroups = false; return n }
