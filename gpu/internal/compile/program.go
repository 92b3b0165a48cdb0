package compile

import "github.com/remeanflow/remeanflow/gpu/internal/ir"

// A Program is a compiled graph, as plain data: sources, buffers and dispatches. Whatever
// buffer it binds and does not list belongs to one of the graph's arrays.
type Program struct {
	// Pass is one run.
	Pass
	// Constants hold what is the same in every run, and the passes of Setup fill them.
	Constants []*ir.Buffer
	Setup     []Pass
}

// A Pass is some uploads, and then a series of dispatches.
type Pass struct {
	Uploads []Upload
	// Staged buffers hold uploads that only this pass reads.
	Staged []*ir.Buffer
	// Scratch buffers hold temporaries. Nothing in them outlives the pass.
	Scratch    []*ir.Buffer
	Dispatches []Dispatch
}

// An Upload fills a region with a constant.
type Upload struct {
	ir.Region
	Load func() ([]float32, error)
}

// A Dispatch is one launch of a kernel.
type Dispatch struct {
	Name     string    // of its .wgsl file
	Variants []Variant // they give the same bits; the first is likeliest to be fastest
	Bindings []Binding
	// Unchecked means that the source keeps its own indexes in bounds.
	Unchecked bool

	Result      ir.Shape // as rows and columns
	Stores      int      // tensors that its epilogue writes
	FLOPs       float64  // in matrix products
	TensorCores bool     // those run on cooperative matrices
	Bytes       int      // of its operands, each once
}

// A Variant is one way to do a dispatch's work.
type Variant struct {
	Detail       string // such as a GEMM's tile
	Source       string // WGSL
	GridX, GridY int    // workgroups
}

// A Binding is a storage buffer of a dispatch.
type Binding struct {
	ir.Region
	Stored bool // the dispatch writes to it
	// Writable is how it is declared. A buffer that is written anywhere is writable in all
	// its bindings, as wgpu demands.
	Writable bool
}

// Writable tells how each binding is declared.
func (d Dispatch) Writable() (writable []bool) {
	for _, b := range d.Bindings {
		writable = append(writable, b.Writable)
	}
	return writable
}

// Work is a rough cost in FLOPs, with memory traffic counted in.
func (d Dispatch) Work() float64 { return d.FLOPs + 8*float64(d.Bytes) }

// PeakBytes is the memory of some programs that are loaded together: the arrays and constants
// that they bind, and the scratch of the one that needs the most, since they share that.
func PeakBytes(programs ...*Program) (bytes int) {
	counted, mostScratch := map[*ir.Buffer]bool{}, 0
	for _, p := range programs {
		scratch := 0
		for _, b := range p.Scratch {
			counted[b], scratch = true, scratch+b.Bytes
		}
		mostScratch = max(mostScratch, scratch)
		for _, d := range p.Dispatches {
			for _, b := range d.Bindings {
				if !counted[b.Buffer] {
					counted[b.Buffer], bytes = true, bytes+b.Buffer.Bytes
				}
			}
		}
	}
	return bytes + mostScratch
}
