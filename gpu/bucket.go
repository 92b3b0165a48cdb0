package gpu

import (
	"context"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// Buckets covers the set's memory with arrays of at most so many values, from its last
// array back to its first. That is about the order in which a backward pass fills them.
func (s *Set) Buckets(values int) (buckets []*Array) {
	for _, pack := range s.packs {
		for first, all := 0, pack.data.Shape.Len(); first < all; first += values {
			at := ir.Region{Buffer: pack.data.Buffer, Offset: 4 * first}
			buckets = append(buckets, pack.engine.floatsAt(at, Spec{Shape: Shape{min(values, all-first)}}))
		}
	}
	slices.Reverse(buckets)
	return buckets
}

// RunHanding is like [Plan.Run], and hands over some arrays in their order: each as soon
// as all that the plan writes to it has been submitted.
func (p *Plan) RunHanding(ctx context.Context, arrays []*Array, hand func(*Array) error) error {
	if p.engine.Offline() {
		return errOffline
	}
	p.engine.memory.running.Lock()
	defer p.engine.memory.running.Unlock()
	for i, s := range p.submissions {
		if _, err := p.engine.device.Submit(ctx, s.dispatches); err != nil {
			return err
		}
		for ; len(arrays) > 0 && !slices.ContainsFunc(p.submissions[i+1:], arrays[0].writtenBy); arrays = arrays[1:] {
			if err := hand(arrays[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Array) writtenBy(s submission) bool {
	return slices.ContainsFunc(s.writes, a.data.Region().Overlaps)
}

// StartDownload queues a copy of a float32 array, and does not wait. What it returns
// waits for the copy and fills dst, and must be called once.
func (a *Array) StartDownload() (finish func(dst []float32) error, err error) {
	buffer, err := a.buffer(f32)
	if err != nil {
		return nil, err
	}
	r, err := buffer.StartRead(a.data.Offset, 4*a.data.Shape.Len())
	return func(dst []float32) error { return r.Finish(bytesOf(dst)) }, err
}
