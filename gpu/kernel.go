package gpu

import (
	"fmt"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/shaders"
)

// A kernel is a group written out as a shader's parts.
type kernel struct {
	body     shaders.Body
	variants []shaders.Body
	operands []operand
	tail     shaders.Tail
	flops    float64
}

// kernel writes out a group. Names count up from zero, so that equal layers give
// equal source and share a pipeline.
func (f *fusion) kernel(g *group) *kernel {
	k := &kernel{body: shaders.Elementwise{Quads: shaders.Quads{Rows: g.rows, Cols: g.cols}}}
	names := map[*value]string{}
	if g.head != nil {
		k.body, k.variants, k.operands, k.flops = g.head.body, g.head.variants, slices.Clone(g.head.operands), g.head.flops
		names[g.head.out] = "v0"
		if b, ok := k.body.(shaders.Teamed); ok && b.WithBarriers() != k.body {
			k.variants = []shaders.Body{b, b.WithBarriers()}
		}
	}
	define := func(expression string) string {
		k.tail.Steps = append(k.tail.Steps, expression)
		return fmt.Sprint("v", len(k.tail.Steps))
	}
	var loads []operand // each under the name of its value in the tail
	load := func(v view) string {
		if i := slices.IndexFunc(loads, func(o operand) bool { return o.equal(v) }); i >= 0 {
			return loads[i].name
		}
		name := fmt.Sprint("in", len(loads))
		k.operands = append(k.operands, operand{name: name, view: v})
		loads = append(loads, operand{name: define("Quad(load_" + name + "(row, col))"), view: v})
		return loads[len(loads)-1].name
	}
	for _, n := range g.steps {
		arguments := make([]any, len(n.operands))
		for i, o := range n.operands {
			switch {
			case names[o.value] != "":
				arguments[i] = names[o.value]
			case o.value.literal != "" && o.window.size == 0:
				arguments[i] = "Quad(" + o.value.literal + ")"
			default:
				arguments[i] = load(o.view)
			}
		}
		names[n.out] = define(fmt.Sprintf(n.expression, arguments...))
	}
	for _, n := range g.nodes() {
		if n.out != nil && f.escapes(n.out, g.nodes()) {
			name := fmt.Sprint("out", len(k.tail.Outputs))
			k.operands = append(k.operands, operand{name: name, view: dense(n.out, Shape{g.rows, g.cols}), stored: true})
			k.tail.Outputs = append(k.tail.Outputs, shaders.Output{Operand: name, Value: names[n.out]})
		}
	}
	return k
}

// bind gives the kernel its memory, and renders its source.
func (k *kernel) bind(region func(*value) device.Region) (device.Kernel, error) {
	workgroups := k.body.Workgroups()
	rows := ceilDiv(workgroups, device.MaxGridAxis)
	bound := device.Kernel{Name: k.body.Name(), Grid: device.Grid{X: ceilDiv(workgroups, rows), Y: rows, Z: 1}}
	shader := shaders.Kernel{Tail: k.tail, Body: k.body, GridX: bound.Grid.X}

	// Views of one region share a binding. A buffer that is written anywhere
	// is writable in all its bindings, as wgpu demands.
	written := map[*device.Buffer]bool{}
	for _, o := range k.operands {
		m := o.matrix()
		m.Name, m.Stored, m.Raw, m.Literal, m.Buffer.Elem = o.name, o.stored, o.raw, o.value.literal, o.value.dtype
		if m.Literal == "" {
			r := region(o.value)
			m.Binding = slices.IndexFunc(bound.Bindings, func(b device.Binding) bool { return b.Region == r })
			if m.Binding < 0 {
				m.Binding = len(bound.Bindings)
				bound.Bindings = append(bound.Bindings, device.Binding{Region: r})
				shader.Buffers = append(shader.Buffers, shaders.Buffer{Elem: o.value.dtype, Len: r.Size / o.value.dtype.Bytes(), Quads: true})
			}
			shader.Buffers[m.Binding].Quads = shader.Buffers[m.Binding].Quads && m.Aligned()
			written[r.Buffer] = written[r.Buffer] || o.stored
		}
		shader.Operands = append(shader.Operands, m)
	}
	for i, b := range bound.Bindings {
		bound.Bindings[i].Writable, shader.Buffers[i].Writable = written[b.Buffer], written[b.Buffer]
	}
	for i, m := range shader.Operands {
		if m.Literal == "" {
			shader.Operands[i].Buffer = shader.Buffers[m.Binding]
		}
	}
	var err error
	bound.Source, err = shader.Source()
	return bound, err
}

// work is a rough cost in FLOPs, with memory traffic counted in.
func (k *kernel) work() float64 {
	work := k.flops
	for _, o := range k.operands {
		work += 32 * float64(o.value.len)
	}
	return work
}
