// Package shaders holds the hand-written WGSL and its typed parameters.
//
// A kernel is put together from four parts (see kernel.wgsl):
//
//   - operands: generated functions load_NAME and store_NAME, which present any
//     strided tensor as a matrix, four columns (a quad) at a time;
//   - dual numbers, and the nonlinear functions over them;
//   - the tail: a function finish, which applies the fused elementwise
//     operations to each quad of the result and stores what is needed;
//   - a [Body]: the entry point, which computes the result.
//
// Shapes are baked into the source, since the binding has no push constants.
// The WGSL keeps to what naga 0.19 accepts: typed literals, constants at module
// level only, and array sizes computed here. Half precision, subgroups and
// cooperative matrices appear only in kernels for a device that has them.
package shaders

import (
	"embed"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

// LoopBudget is the most loop iterations that one invocation may run, in all
// its loops together. Mesa 22's software driver silently ends loops past it.
const LoopBudget = 65535

// A Body is the entry point of a kernel, with its parameters.
type Body interface {
	// Name is the stem of its .wgsl file.
	Name() string
	// Workgroups is the size of its launch.
	Workgroups() int
	// Iterations bounds the loop iterations of one invocation.
	Iterations() int
}

// A Kernel is a whole shader.
type Kernel struct {
	Buffers  []Buffer // binding i is Buffers[i]
	Operands []Operand
	Tail     Tail
	Body     Body
	GridX    int // the launch is folded into rows of this many workgroups
}

// Half reports whether the kernel uses f16.
func (k Kernel) Half() bool {
	return slices.ContainsFunc(k.Buffers, func(b Buffer) bool { return b.Elem == F16 })
}

// Cooperative reports whether the kernel uses cooperative matrices. Such a kernel keeps its
// own indexes in bounds, and is compiled without wgpu's checks.
func (k Kernel) Cooperative() bool {
	_, is := k.Body.(MatMulCooperative)
	return is
}

// A Tail is straight-line elementwise code. The body's result is v0, step i
// defines v(i+1), and each output stores one of those.
type Tail struct {
	Steps   []string // WGSL expressions of type Quad
	Outputs []Output
}

// An Output stores a value of the tail through an operand.
type Output struct {
	Operand string
	Value   string
}

//go:embed *.wgsl
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"add":   func(a, b int) int { return a + b },
	"mul":   func(a, b int) int { return a * b },
	"div":   ceilDiv,
	"float": Float,
}).ParseFS(files, "*.wgsl"))

// Source returns the kernel's WGSL.
func (k Kernel) Source() (string, error) {
	var source strings.Builder
	if err := templates.ExecuteTemplate(&source, "kernel.wgsl", k); err != nil {
		return "", err
	}
	err := templates.ExecuteTemplate(&source, k.Body.Name()+".wgsl", k.Body)
	return source.String(), err
}

// Float spells a finite number as an f32 literal.
func Float(x float64) string { return strconv.FormatFloat(float64(float32(x)), 'e', -1, 32) + "f" }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
