package train

import "github.com/remeanflow/remeanflow/model"

// A Source is images to train on. Each time one is used it gets fresh noise from
// the model's prior, unless the source is [Coupled].
type Source interface {
	Len() int
	Geometry() model.Geometry
	// Example fills x with image i, and returns its label. If images vary from
	// one use to the next, they do so as a function of visit.
	Example(i int, visit uint64, x []float32) (label int, err error)
	// Digest identifies the contents, so that a run is not resumed on others.
	Digest() string
}

// Coupled is a source of reflow pairs, in which each image has its own noise.
type Coupled interface {
	Source
	// Noise returns the place of image i's noise in the sequence of NoiseSeed. If
	// the noise is stored instead, it fills z and returns −1.
	Noise(i int, z []float32) (place int, err error)
	NoiseSeed() uint64
	// StoresNoise reports whether any image's noise is stored.
	StoresNoise() bool
}

// Marginal is the source of Distilled MeanFlow (the paper's section 5.2): images with
// fresh noise, where a teacher's velocity at z_t stands in for z − x.
type Marginal struct {
	Source
	Teacher *model.Model
}

// Digest differs from that of the images alone.
func (m Marginal) Digest() string { return m.Source.Digest() + " with the teacher's velocity" }
