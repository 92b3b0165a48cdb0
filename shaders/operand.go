package shaders

// Elem is the WGSL type of a buffer's elements.
type Elem string

// The element types.
const (
	F32 Elem = "f32"
	F16 Elem = "f16"
	U32 Elem = "u32"
)

// Bytes is the size of one element.
func (e Elem) Bytes() int {
	if e == F16 {
		return 2
	}
	return 4
}

// A Buffer is one storage binding.
type Buffer struct {
	Elem     Elem
	Len      int  // elements
	Quads    bool // it is declared as an array of vec4; all its operands are Aligned
	Octets   bool // it is f16, declared as an array of eight at a time; see octets.wgsl
	Writable bool
}

// An Operand presents part of a buffer as a matrix. Its row number is made of
// the indexes along Axes, and its columns are Step elements apart.
type Operand struct {
	Name      string
	Binding   int
	Buffer    Buffer
	Literal   string // if set, every element has this value and there is no buffer
	Stored    bool   // the kernel writes it
	Raw       bool   // f16 loads as it is, not as f32
	Unchecked bool   // nothing else clamps its indexes

	Offset uint32 // it wraps around, so a Window can make it negative
	Axes   []Axis
	Cols   int
	Step   int
	Window *Window
}

// A Window is the stretch of one axis outside which an operand loads as zero.
type Window struct {
	Start, Size int
	Rows        *Axis // the axis, if it is not the columns
}

// An Axis adds (row / Period % Size) · Stride to an element's index.
type Axis struct {
	Period, Size, Stride int
	Outermost            bool // the remainder can be left out
}

// Aligned reports whether each run of n columns is one aligned vector of the buffer.
func (o Operand) Aligned(n int) bool {
	aligned := o.Step == 1 && o.Cols%n == 0 && int(o.Offset)%n == 0
	for _, a := range o.Axes {
		aligned = aligned && a.Stride%n == 0
	}
	return aligned
}

// Strays reports whether a load from inside the matrix may index outside the buffer, and
// must be clamped.
func (o Operand) Strays() bool { return o.Unchecked && (o.Ragged() || o.Window != nil) }

// Converted reports whether the operand is f16 in memory and f32 to the kernel.
func (o Operand) Converted() bool { return o.Buffer.Elem == F16 && !o.Raw }

// Ragged reports whether the last quad of a row is partly outside it.
func (o Operand) Ragged() bool { return o.Cols%4 != 0 }

// Lanes is the most elements of a quad that can be inside a row.
func (o Operand) Lanes() int { return min(o.Cols, 4) }
