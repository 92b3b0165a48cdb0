package gpu

import (
	"cmp"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/device"
)

// A slot is a buffer that temporaries take turns in. They get whole buffers
// because one dispatch cannot both read and write parts of a single arena.
type slot struct {
	bytes  int
	buffer *device.Buffer
}

// assignSlots gives each temporary a slot, from the kernel that stores it to
// the last one that reads it.
func assignSlots(kernels []*kernel, temporary func(*value) bool) (map[*value]*slot, []*slot) {
	lastUse := map[*value]*kernel{}
	for _, k := range kernels {
		for _, o := range k.operands {
			lastUse[o.value] = k
		}
	}
	assigned := map[*value]*slot{}
	var all, free []*slot // free is sorted by size
	for _, k := range kernels {
		for _, o := range k.operands {
			if !o.stored || !temporary(o.value) {
				continue
			}
			// Take the smallest free slot that fits, or else grow the largest.
			// A small, long-lived value must not hold on to a large slot.
			bytes := bytesFor(o.value.words())
			i, _ := slices.BinarySearchFunc(free, bytes, func(s *slot, bytes int) int { return s.bytes - bytes })
			s := &slot{}
			if i = min(i, len(free)-1); i >= 0 && free[i].bytes <= 4*bytes {
				s = free[i]
				free = slices.Delete(free, i, i+1)
			} else {
				all = append(all, s)
			}
			s.bytes = max(s.bytes, bytes)
			assigned[o.value] = s
		}
		for _, o := range k.operands {
			if s := assigned[o.value]; s != nil && lastUse[o.value] == k {
				free = append(free, s)
				delete(lastUse, o.value)
			}
		}
		slices.SortStableFunc(free, bySize)
	}
	return assigned, all
}

func bySize(a, b *slot) int { return cmp.Compare(a.bytes, b.bytes) }

// borrow backs slots with the engine's scratch buffers, adding to them as needed.
// Slots keep what they got even if it fails, for giveBack.
func (e *Engine) borrow(slots []*slot) error {
	e.scratch.Lock()
	defer e.scratch.Unlock()
	taken := map[*device.Buffer]bool{}
	for _, s := range slices.Backward(slices.SortedStableFunc(slices.Values(slots), bySize)) {
		for b := range e.scratch.users {
			if !taken[b] && b.Size() >= s.bytes && (s.buffer == nil || b.Size() < s.buffer.Size()) {
				s.buffer = b
			}
		}
		if s.buffer == nil {
			var err error
			if s.buffer, err = e.allocate(s.bytes); err != nil {
				return err
			}
		}
		taken[s.buffer] = true
		e.scratch.users[s.buffer]++
	}
	return nil
}

func (e *Engine) giveBack(slots []*slot) {
	e.scratch.Lock()
	defer e.scratch.Unlock()
	for _, s := range slots {
		if s.buffer == nil {
			continue
		}
		if e.scratch.users[s.buffer]--; e.scratch.users[s.buffer] == 0 {
			delete(e.scratch.users, s.buffer)
			s.buffer.Release()
		}
	}
}
