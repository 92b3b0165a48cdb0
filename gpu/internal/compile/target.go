package compile

// A Schedule is a way of dividing kernels' work among invocations. Every
// schedule runs on every device.
type Schedule int

const (
	// Tiled is for GPUs: invocations cooperate through workgroup memory.
	Tiled Schedule = iota
	// Direct is for software drivers: there are no barriers.
	Direct
	// Textbook is Tiled with a naive matrix product that takes only whole
	// 64×64 tiles. It is the yardstick of the benchmarks.
	Textbook
)

func (s Schedule) String() string { return [...]string{"tiled", "direct", "textbook"}[s] }

// A Target is all that the compiler knows of a device.
type Target struct {
	Schedule Schedule

	BindingBytes   int // size of one buffer or binding
	Bindings       int // storage bindings in one kernel
	WorkgroupBytes int // workgroup memory in one kernel
	Invocations    int // in one workgroup
	// LoopBudget, if not 0, is the most loop iterations that one invocation may run.
	LoopBudget int
	// Multiprocessors is the number of workgroups that it takes to keep the device busy.
	Multiprocessors int

	Half      bool // shaders may enable f16
	Subgroups bool // and use subgroup operations

	// MatrixSide is 8 or 16 if there are square cooperative matrices of f16 with sums in f32,
	// and otherwise 0. A subgroup holds one, and has MaxSubgroup invocations or a divisor of that.
	MatrixSide, MaxSubgroup int
	// ScalarMatrixLoads means that they load only from arrays of scalars, not of vectors.
	ScalarMatrixLoads bool

	// Variants asks for every variant of a large kernel, for the runtime to time.
	Variants bool
}
