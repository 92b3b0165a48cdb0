// Package random gives counter-based random numbers: each is a pure function
// of a seed, a purpose, a sample's index and a position, so results do not
// depend on how work is batched, divided or resumed.
//
// The generator is Threefry-4×32-20 (Salmon et al. 2011). shaders/random.wgsl
// draws the same numbers on the device.
package random

import (
	"math"
	"math/bits"
)

// A Purpose keeps the streams of one seed apart.
type Purpose uint32

// Stored pairs regenerate their noise from these values, so they never change.
const (
	SampleNoise Purpose = iota // where a generated image starts
	PairNoise                  // where a synthetic pair starts
	TrainNoise                 // the noise paired with a real image
	Times                      // a training row's t and r
	LabelDrop                  // whether a training row loses its label
	Shuffle                    // the order of an epoch
	Weights                    // initial weights
	Latents                    // where a latent is drawn around its mean
	Dropout                    // part i is the mask of layer i
	PairOrder                  // which image a real pair is of
	PairLabels                 // which image lends a synthetic pair its label
	Injection                  // the fresh noise of equation 8, and in part 1 its share
	Strength                   // a training row's guidance
	ProbeNoise                 // where the trials of solvers start
)

// Part is one of a purpose's many streams. Part 0 is the purpose itself.
func (p Purpose) Part(i int) Purpose { return p + Purpose(i)<<8 }

// A Key names the stream of one sample.
type Key struct {
	Seed    uint64
	Purpose Purpose
	Index   uint64
}

// Words is the key as a row of a device's key array, which leaves out the purpose.
func (k Key) Words() [4]uint32 {
	return [4]uint32{uint32(k.Seed), uint32(k.Seed >> 32), uint32(k.Index), uint32(k.Index >> 32)}
}

// Rotations returns Threefry's rotation constants, by key injection and round.
func Rotations() [5][4][2]int {
	even := [4][2]int{{10, 26}, {11, 21}, {13, 27}, {23, 5}}
	odd := [4][2]int{{6, 20}, {17, 11}, {25, 10}, {18, 20}}
	return [5][4][2]int{even, odd, even, odd, even}
}

func threefry(key, counter [4]uint32) [4]uint32 {
	k := [5]uint32{key[0], key[1], key[2], key[3], 0x1bd11bda ^ key[0] ^ key[1] ^ key[2] ^ key[3]}
	a, b, c, d := counter[0]+k[0], counter[1]+k[1], counter[2]+k[2], counter[3]+k[3]
	for i, rounds := range Rotations() {
		for _, by := range rounds {
			a, c = a+b, c+d
			b, d = bits.RotateLeft32(d, by[1])^c, bits.RotateLeft32(b, by[0])^a
		}
		a, b, c, d = a+k[(i+1)%5], b+k[(i+2)%5], c+k[(i+3)%5], d+k[(i+4)%5]+uint32(i+1)
	}
	return [4]uint32{a, b, c, d}
}

// Bits returns one block of the stream.
func (k Key) Bits(block uint32) [4]uint32 {
	w := k.Words()
	return threefry([4]uint32{w[0], w[1], uint32(k.Purpose), 0}, [4]uint32{block, 0, w[2], w[3]})
}

// Uniform returns one block as four numbers strictly between 0 and 1.
func (k Key) Uniform(block uint32) (u [4]float64) {
	for i, word := range k.Bits(block) {
		u[i] = (float64(word>>9) + 0.5) / (1 << 23)
	}
	return u
}

// Normal returns one block as four standard normal numbers, by Box–Muller.
func (k Key) Normal(block uint32) (n [4]float64) {
	u := k.Uniform(block)
	for i := 0; i < 4; i += 2 {
		radius := math.Sqrt(-2 * math.Log(u[i]))
		sin, cos := math.Sincos(2 * math.Pi * (u[i+1] - 0.5))
		n[i], n[i+1] = radius*cos, radius*sin
	}
	return n
}

// Permute returns the place of i in the key's permutation of 0…n−1. It needs no
// table: it is a Feistel network, repeated until the result falls below n.
func (k Key) Permute(i, n int) int {
	half := (bits.Len(uint(n-1)) + 1) / 2
	mask := uint32(1)<<half - 1
	for {
		left, right := uint32(i>>half), uint32(i)&mask
		for round := range 4 {
			left, right = right, left^k.Bits(right)[round]&mask
		}
		if i = int(left)<<half | int(right); i < n {
			return i
		}
	}
}
