// Package binding is the one interface to WebGPU. The package cogent implements it for the
// portable build, and native for the build with the tag wgpunext.
//
// An implementation only translates. Its caller checks the arguments, makes one call at a
// time on a device (but for native's Compile), and releases every object, a device only once it is idle or lost.
package binding

import "errors"

var (
	// ErrOutOfMemory means that an allocation failed. The device stays usable.
	ErrOutOfMemory = errors.New("out of device memory")
	// ErrLost means that the driver has given the device up, with everything on it.
	ErrLost = errors.New("the device was lost")
)

// Kind is the sort of processor behind an adapter, the most capable first.
type Kind int

// The kinds of adapter.
const (
	Discrete Kind = iota
	Integrated
	Virtual
	Software
)

func (k Kind) String() string {
	return [...]string{"discrete GPU", "integrated GPU", "virtual GPU", "software driver"}[k]
}

// An Identity is what an adapter says of itself.
type Identity struct {
	Name, Backend string
	Kind          Kind
	Vendor        uint32
}

// Limits are the bounds that a plan must keep on one device, and what it may use there.
type Limits struct {
	BindingBytes   int // size of one buffer or binding
	Bindings       int // storage bindings in one kernel
	WorkgroupBytes int // workgroup memory in one kernel
	Invocations    int // in one workgroup

	Half       bool // shaders may enable f16
	Subgroups  bool // and use subgroup operations
	Timestamps bool // the device can time its own work

	// MatrixSide is 8 or 16 if shaders may multiply square cooperative matrices of f16 with
	// sums in f32, which is what tensor cores do, and otherwise 0.
	MatrixSide int
	// MinSubgroup and MaxSubgroup bound the size of a subgroup, which the driver may choose
	// anew for each pipeline. They are 0 if the binding does not tell.
	MinSubgroup, MaxSubgroup int
}

// An Object is anything that a binding hands out. Nothing is garbage collected.
type Object interface{ Release() }

// A Buffer is device memory. Like the next two, only the device that made it can use it.
type Buffer Object

// A Pipeline is a compiled shader.
type Pipeline Object

// A Launch is a pipeline with its buffers and its grid.
type Launch Object

// A Range is some bytes of a buffer.
type Range struct {
	Buffer       Buffer
	Offset, Size int
}

// A Shader is WGSL whose entry point is called main.
type Shader struct {
	Name, Source string
	Writable     []bool // for each storage binding of group 0
	// Unchecked promises that every index is in bounds, so that none need be clamped.
	Unchecked bool
}

// Grid is the number of workgroups along each axis.
type Grid struct{ X, Y, Z int }

// An Adapter is a GPU or a software driver.
type Adapter interface {
	Object
	Identity() Identity
	// Limits is the most that Open grants.
	Limits() Limits
	Open(Limits) (Device, error)
}

// A Device has one queue. Submit, Time and Read each add one submission to it.
type Device interface {
	Object
	// Limits is what the device was granted.
	Limits() Limits
	// NewBuffer allocates zeros.
	NewBuffer(size int) (Buffer, error)
	// Write takes effect at the start of the next submission.
	Write(b Buffer, offset int, data []byte) error
	// Compile states the layout from the shader's Writable, since a derived layout leaves out
	// any binding that the compiler finds unused.
	Compile(Shader) (Pipeline, error)
	Bind(Pipeline, []Range, Grid) (Launch, error)
	Submit([]Launch) error
	// Time is Submit between two timestamps, if the limits offer them. The reading is those,
	// as two uint64 in ticks of so many nanoseconds.
	Time([]Launch) (_ Reading, tick float64, _ error)
	// Read copies a range to the host.
	Read(Range) (Reading, error)
	// Poll advances readings, and counts the submissions that are done. It never blocks.
	Poll() (completed int64, _ error)
}

// A Reading is bytes on their way to the host. Release it once Take is done, or has failed.
type Reading interface {
	Object
	// Take fills dst if the bytes have arrived.
	Take(dst []byte) (done bool, _ error)
}
