package ir

import "github.com/remeanflow/remeanflow/shaders"

// alignment is where WebGPU lets a binding start on every device, in bytes.
const alignment = 256

// A Buffer stands for one allocation. Its address is its identity.
type Buffer struct{ Bytes int }

// A Region is a range of bytes in a buffer.
type Region struct {
	Buffer       *Buffer
	Offset, Size int
}

// Whole is the region that covers the buffer.
func (b *Buffer) Whole() Region { return Region{Buffer: b, Size: b.Bytes} }

// Overlaps reports whether two regions share a byte.
func (r Region) Overlaps(s Region) bool {
	return r.Buffer == s.Buffer && r.Offset < s.Offset+s.Size && s.Offset < r.Offset+r.Size
}

// Pack lays regions of some sizes end to end, in as few buffers of at most limit bytes as
// their order allows. A size over the limit gets a buffer to itself.
func Pack(sizes []int, limit int) (regions []Region, buffers []*Buffer) {
	var last *Buffer
	for _, size := range sizes {
		room := (size + alignment - 1) / alignment * alignment
		if last == nil || last.Bytes+room > limit {
			last = &Buffer{}
			buffers = append(buffers, last)
		}
		regions = append(regions, Region{last, last.Bytes, size})
		last.Bytes += room
	}
	return regions, buffers
}

// An Array is row-major memory that outlives a run.
type Array struct {
	Name   string
	Elem   shaders.Elem
	Shape  Shape
	Buffer *Buffer
	Offset int // bytes
}

func (a *Array) String() string { return a.Name + a.Shape.String() }

// View is the array's contents, as a new value.
func (a *Array) View() View {
	return Dense(&Value{Elem: a.Elem, Len: a.Shape.Len(), Array: a}, a.Shape)
}

// Region is the array's memory.
func (a *Array) Region() Region { return Region{a.Buffer, a.Offset, a.View().Value.Bytes()} }
