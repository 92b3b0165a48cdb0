package shaders

// Quads is the launch of quads.wgsl: one invocation for each quad of a result.
type Quads struct{ Rows, Cols int }

// Size is the number of invocations in a workgroup.
func (Quads) Size() int { return 128 }

// Workgroups implements [Body].
func (q Quads) Workgroups() int { return ceilDiv(q.Rows*ceilDiv(q.Cols, 4), q.Size()) }

// Iterations implements [Body], for bodies with no loop.
func (Quads) Iterations() int { return 0 }

// Teams is the launch of rows.wgsl: a team of invocations for each row.
type Teams struct {
	Rows int
	Team int // a power of two, up to 256
	// Subgroups lets neighbours exchange sums directly, not through workgroup memory.
	// The bits are the same.
	Subgroups bool
}

func (t Teams) String() string {
	if t.Subgroups {
		return "by subgroups"
	}
	return ""
}

// A Teamed is a body that is launched in [Teams].
type Teamed interface {
	Body
	// WithBarriers is the same body without subgroups.
	WithBarriers() Body
}

// Size is the number of invocations in a workgroup: one SIMD vector of a
// software driver where each works alone, and otherwise whole teams.
func (t Teams) Size() int {
	if t.Team == 1 {
		return 8
	}
	return max(t.Team, 64)
}

// Workgroups implements [Body].
func (t Teams) Workgroups() int { return ceilDiv(t.Rows*t.Team, t.Size()) }

// pass bounds the iterations of one pass over cols columns and its team_sum.
func (t Teams) pass(cols int) int { return ceilDiv(cols, 4*t.Team) + 10 }
