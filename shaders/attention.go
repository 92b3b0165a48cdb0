package shaders

import "math"

// Heads is what the attention kernels share.
type Heads struct {
	Images, PerImage int // PerImage counts heads
	Length, Width    int // tokens, and numbers in each head
	Size             int // invocations in a workgroup
}

// Quads is the length of one head's vector.
func (h Heads) Quads() int { return ceilDiv(h.Width, 4) }

// Scale multiplies the scores.
func (h Heads) Scale() float64 { return 1 / math.Sqrt(float64(h.Width)) }

func (h Heads) Workgroups() int { return h.Images * h.PerImage * ceilDiv(h.Length, h.Size) }
func (h Heads) Iterations() int { return h.Length + 1 }

// Attention gives the value, or in its dual form the tangent.
type Attention struct {
	Heads
	Dual bool
}

func (Attention) Name() string { return "attention" }

// Operands names those that hold a vector for each token.
func (a Attention) Operands() []string {
	if a.Dual {
		return []string{"q", "k", "v", "dq", "dk", "dv"}
	}
	return []string{"q", "k", "v"}
}

// AttentionGradient gives the gradient of one input.
type AttentionGradient struct {
	Heads
	Of string // q, k or v
}

func (AttentionGradient) Name() string { return "attention_gradient" }

// Operands names those that hold a vector for each token.
func (AttentionGradient) Operands() []string { return []string{"q", "k", "v", "g"} }
