package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/ranks"
)

const (
	// bucketValues is the size of the pieces in which gradients are summed: 16 MiB.
	bucketValues = 4 << 20
	// maxPending bounds the buckets that are on the host at once.
	maxPending = 8
	// compareEvery is the number of steps between comparisons of the replicas.
	compareEvery = 500
)

// runAndSum runs a step's last plan, and adds up the ranks' gradients and measures. Each
// bucket travels as soon as the backward pass has filled it, while that goes on.
func (t *Trainer) runAndSum(ctx context.Context, last *gpu.Plan) error {
	type parcel struct {
		*gpu.Array
		fetch func([]float32) error
	}
	parcels := make(chan parcel, maxPending)
	var courier errgroup.Group
	courier.Go(func() (err error) {
		for p := range parcels {
			t.bucket = slices.Grow(t.bucket[:0], p.Shape().Len())[:p.Shape().Len()]
			if err = cmp.Or(err, p.fetch(t.bucket)); err == nil { // even after a failure, to free it
				err = t.ranks.Sum(t.bucket)
			}
			if err == nil {
				err = p.Upload(t.bucket)
			}
		}
		return err
	})
	err := last.RunHanding(ctx, append(t.adam.Gradient.Buckets(bucketValues), t.measures), func(a *gpu.Array) error {
		fetch, err := a.StartDownload()
		if err == nil {
			parcels <- parcel{a, fetch}
		}
		return err
	})
	close(parcels)
	return cmp.Or(err, courier.Wait())
}

// compareReplicas fails unless every rank has the same weights, bit for bit.
func (t *Trainer) compareReplicas(ctx context.Context) error {
	own, err := t.model.On(ctx, t.adam.Weights).Checksum(ctx)
	if err != nil {
		return err
	}
	all, err := ranks.Exchange(t.ranks, own)
	if other := slices.IndexFunc(all, func(sum string) bool { return sum != all[0] }); err == nil && other >= 0 {
		err = fmt.Errorf("%w: after step %d, rank %d has other weights than rank 0; the GPUs differ in kind, or one is faulty", errDrifted, t.step, other)
	}
	return err
}
