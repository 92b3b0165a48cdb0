package device

import (
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/pbnjay/memory"
)

// defaultBudget bounds the buffers of a device whose memory is the host's. There
// an allocation that is too large succeeds, and the process is killed later.
func defaultBudget(kind Kind) int {
	total := memory.TotalMemory()
	if kind == Discrete || total == 0 {
		return math.MaxInt
	}
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max") // a container's limit, if there is one
	if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		total = min(total, limit)
	}
	return int(total / 4 * 3)
}

// SetBudget makes allocations fail with [ErrOutOfMemory] once the live buffers
// would pass so many bytes. The default is three quarters of the host's memory
// for a device that shares it, and otherwise whatever the driver grants.
func (d *Device) SetBudget(bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.budget = bytes
}
