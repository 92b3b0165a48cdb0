package compile

import (
	"cmp"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// assignSlots gives each temporary a slot, from the kernel that stores it to the last one
// that reads it. A slot is a whole buffer, because one dispatch cannot both read and write
// parts of a single arena.
func assignSlots(kernels []*kernel, temporary func(*ir.Value) bool) (map[*ir.Value]*ir.Buffer, []*ir.Buffer) {
	lastUse := map[*ir.Value]*kernel{}
	for _, k := range kernels {
		for _, o := range k.operands {
			lastUse[o.Value] = k
		}
	}
	assigned := map[*ir.Value]*ir.Buffer{}
	var all, free []*ir.Buffer // free is sorted by size
	for _, k := range kernels {
		for _, o := range k.operands {
			if !o.Stored || !temporary(o.Value) {
				continue
			}
			// Take the smallest free slot that fits, or else grow the largest.
			// A small, long-lived value must not hold on to a large slot.
			bytes := o.Value.Bytes()
			i, _ := slices.BinarySearchFunc(free, bytes, func(s *ir.Buffer, bytes int) int { return s.Bytes - bytes })
			s := &ir.Buffer{}
			if i = min(i, len(free)-1); i >= 0 && free[i].Bytes <= 4*bytes {
				s = free[i]
				free = slices.Delete(free, i, i+1)
			} else {
				all = append(all, s)
			}
			s.Bytes = max(s.Bytes, bytes)
			assigned[o.Value] = s
		}
		for _, o := range k.operands {
			if s := assigned[o.Value]; s != nil && lastUse[o.Value] == k {
				free = append(free, s)
				delete(lastUse, o.Value)
			}
		}
		slices.SortStableFunc(free, bySize)
	}
	return assigned, all
}

func bySize(a, b *ir.Buffer) int { return cmp.Compare(a.Bytes, b.Bytes) }
