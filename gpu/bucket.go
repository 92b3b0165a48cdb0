package gpu

import (
	"context"
	"slices"

	"github.com/remeanflow/remeanflow/gpu/device"
)

// Buckets covers the set's memory with arrays of at most so many values, from its last
// array back to its first. That is about the order in which a backward pass fills them.
func (s *Set) Buckets(values int) (buckets []*Array) {
	for _, pack := range s.packs {
		for first := 0; first < pack.shape.Len(); first += values {
			buckets = append(buckets, &Array{dtype: f32, shape: Shape{min(values, pack.shape.Len()-first)}, buffer: pack.buffer, offset: 4 * first})
		}
	}
	slices.Reverse(buckets)
	return buckets
}

// RunHanding is like [Plan.Run], and hands over some arrays in their order: each as soon
// as all that the plan writes to it has been submitted.
func (p *Plan) RunHanding(ctx context.Context, arrays []*Array, hand func(*Array) error) error {
	p.engine.scratch.Lock()
	defer p.engine.scratch.Unlock()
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
	own := a.region()
	return slices.ContainsFunc(s.writes, func(r device.Region) bool {
		return r.Buffer == own.Buffer && r.Offset < own.Offset+own.Size && own.Offset < r.Offset+r.Size
	})
}

// StartDownload queues a copy of a float32 array, and does not wait. What it returns
// waits for the copy and fills dst, and must be called once.
func (a *Array) StartDownload() (finish func(dst []float32) error, err error) {
	if err := a.holds(f32); err != nil {
		return nil, err
	}
	r, err := a.buffer.StartRead(a.offset, 4*a.shape.Len())
	return func(dst []float32) error { return r.Finish(bytesOf(dst)) }, err
}
