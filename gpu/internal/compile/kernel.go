package compile

import (
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
	"github.com/remeanflow/remeanflow/shaders"
)

// A kernel is a group written out as a shader's parts.
type kernel struct {
	bodies   []shaders.Body // they give the same bits
	operands []ir.Operand
	tail     shaders.Tail
	result   ir.Shape
	flops    float64
}

// kernel writes out a group. Names count up from zero, so that equal layers give
// equal source and share a pipeline.
func (f *fusion) kernel(g *group) *kernel {
	k := &kernel{bodies: []shaders.Body{shaders.Elementwise{Rows: g.rows, Cols: g.cols}}, result: ir.Shape{g.rows, g.cols}}
	names := map[*ir.Value]string{}
	if g.head != nil {
		k.bodies[0], k.operands, k.flops = g.head.Body, slices.Clone(g.head.Operands), g.head.FLOPs
		names[g.head.Out] = "v0"
		if b, ok := g.head.Body.(shaders.Teamed); ok && b.WithBarriers() != g.head.Body {
			k.bodies = append(k.bodies, b.WithBarriers())
		} else if g.head.Variants != nil {
			k.bodies = g.head.Variants
		}
	}
	define := func(expression string) string {
		k.tail.Steps = append(k.tail.Steps, expression)
		return fmt.Sprint("v", len(k.tail.Steps))
	}
	var loads []ir.Operand // each under the name of its value in the tail
	load := func(v ir.View) string {
		if i := slices.IndexFunc(loads, func(o ir.Operand) bool { return o.Equal(v) }); i >= 0 {
			return loads[i].Name
		}
		name := fmt.Sprint("in", len(loads))
		k.operands = append(k.operands, ir.Operand{Name: name, View: v})
		loads = append(loads, ir.Operand{Name: define("Quad(load_" + name + "(row, col))"), View: v})
		return loads[len(loads)-1].Name
	}
	for _, n := range g.steps {
		arguments := make([]any, len(n.Operands))
		for i, o := range n.Operands {
			switch {
			case names[o.Value] != "":
				arguments[i] = names[o.Value]
			case o.Value.Literal != "" && o.Window.Size == 0:
				arguments[i] = "Quad(" + o.Value.Literal + ")"
			default:
				arguments[i] = load(o.View)
			}
		}
		names[n.Out] = define(fmt.Sprintf(n.Expression, arguments...))
	}
	for _, n := range g.nodes() {
		if n.Out != nil && f.escapes(n.Out, g.nodes()) {
			name := fmt.Sprint("out", len(k.tail.Outputs))
			k.operands = append(k.operands, ir.Operand{Name: name, View: ir.Dense(n.Out, k.result), Stored: true})
			k.tail.Outputs = append(k.tail.Outputs, shaders.Output{Operand: name, Value: names[n.Out]})
		}
	}
	return k
}

const (
	// maxGridAxis is the workgroups along one axis of a dispatch that WebGPU guarantees.
	maxGridAxis = 65535
	// leastTimed is the work below which a kernel is not worth compiling more than once.
	leastTimed = 2.5e8
)

// dispatch gives the kernel its memory, and renders its sources.
func (k *kernel) dispatch(region func(*ir.Value) ir.Region, t Target) (Dispatch, error) {
	d := Dispatch{Name: k.bodies[0].Name(), Result: k.result, Stores: len(k.tail.Outputs), FLOPs: k.flops, Bytes: k.bytes()}
	shader := k.bind(&d, region)
	for i, body := range k.bodies {
		if i > 0 && (!t.Variants || d.Work() < leastTimed) {
			break
		}
		if n := body.Iterations(); t.LoopBudget > 0 && n > t.LoopBudget {
			return d, fmt.Errorf("%s would loop %d times in one invocation, and a software driver may stop at %d", d.Name, n, t.LoopBudget)
		}
		v := Variant{GridY: ceilDiv(body.Workgroups(), maxGridAxis)}
		v.GridX = ceilDiv(body.Workgroups(), v.GridY)
		if detail, ok := body.(fmt.Stringer); ok {
			v.Detail = detail.String()
		}
		shader.Body, shader.GridX = body, v.GridX
		var err error
		if v.Source, err = shader.Source(); err != nil {
			return d, err
		}
		d.Variants = append(d.Variants, v)
	}
	return d, nil
}

// bind fills in a dispatch's bindings, and describes them and the operands to a shader.
// Views of one region share a binding, unless only one of them is read in octets.
func (k *kernel) bind(d *Dispatch, region func(*ir.Value) ir.Region) shaders.Kernel {
	shader := shaders.Kernel{Tail: k.tail, Body: k.bodies[0]}
	d.TensorCores, d.Unchecked = shader.Cooperative(), shader.Cooperative()
	written := map[*ir.Buffer]bool{}
	for _, o := range k.operands {
		m := o.Matrix()
		m.Name, m.Stored, m.Raw, m.Literal, m.Buffer.Elem = o.Name, o.Stored, o.Raw, o.Value.Literal, o.Value.Elem
		if m.Literal == "" {
			r := region(o.Value)
			m.Binding, m.Unchecked = len(d.Bindings), d.Unchecked
			for i, b := range d.Bindings {
				if b.Region == r && shader.Buffers[i].Octets == o.Octets {
					m.Binding = i
				}
			}
			if m.Binding == len(d.Bindings) {
				d.Bindings = append(d.Bindings, Binding{Region: r})
				shader.Buffers = append(shader.Buffers, shaders.Buffer{Elem: o.Value.Elem, Len: r.Size / o.Value.Elem.Bytes(), Quads: true, Octets: o.Octets})
			}
			shader.Buffers[m.Binding].Quads = shader.Buffers[m.Binding].Quads && m.Aligned(4)
			d.Bindings[m.Binding].Stored = d.Bindings[m.Binding].Stored || o.Stored
			written[r.Buffer] = written[r.Buffer] || o.Stored
		}
		shader.Operands = append(shader.Operands, m)
	}
	for i, b := range d.Bindings {
		d.Bindings[i].Writable, shader.Buffers[i].Writable = written[b.Buffer], written[b.Buffer]
	}
	for i, m := range shader.Operands {
		if m.Literal == "" {
			shader.Operands[i].Buffer = shader.Buffers[m.Binding]
		}
	}
	return shader
}

// bytes is the kernel's traffic with memory, if each operand is moved once.
func (k *kernel) bytes() (bytes int) {
	for i, o := range k.operands {
		if o.Value.Literal == "" && !slices.ContainsFunc(k.operands[:i], func(p ir.Operand) bool { return p.Equal(o.View) }) {
			bytes += o.Bytes()
		}
	}
	return bytes
}
