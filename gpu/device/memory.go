package device

import (
	"cmp"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/pbnjay/memory"
)

// defaultBudget bounds a device's buffers, because an allocation that is too large
// often succeeds. A discrete GPU's spills into the host's memory and crawls, and
// one in the host's memory gets the process killed later.
func defaultBudget(info Info) int {
	if info.Kind == Discrete {
		return cmp.Or(info.Memory/10*9, math.MaxInt)
	}
	total := cmp.Or(memory.TotalMemory(), math.MaxInt)
	text, _ := fs.ReadFile(hostFiles(), "sys/fs/cgroup/memory.max") // a container's limit, if there is one
	if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		total = min(total, limit)
	}
	return int(total / 4 * 3)
}

// Budget is the most that the live buffers may take.
func (d *Device) Budget() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.budget
}

// SetBudget makes allocations fail with [ErrOutOfMemory] once the live buffers
// would pass so many bytes. The default is three quarters of the host's memory
// for a device that shares it, and nine tenths of a discrete GPU's where that is known.
func (d *Device) SetBudget(bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.budget = bytes
}
