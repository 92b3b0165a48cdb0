package train

import (
	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// rows are a micro-batch in a graph. Only the first intervals have r < t.
type rows struct {
	zt, v     *gpu.Tensor // [B,D]: the point on the flow, and the velocity there
	r, t      *gpu.Tensor // [B,1]
	labels    *gpu.Tensor // [B]
	keys      *gpu.Tensor // [B,4], for dropout; nil for none
	intervals int
}

// between puts the rows on the straight line from images x to their noise z.
func (b rows) between(x, z *gpu.Tensor) rows {
	b.v = z.Sub(x)
	b.zt = x.Add(b.v.Mul(b.t))
	return b
}

// predict returns the network's u and what it should be, both [B,D].
//
// The target is v − (t − r)·du/dt, a constant for the gradient (equation 6). The
// derivative follows the flow, along (dz, dr, dt) = (v, 0, 1), and comes from the
// same forward pass as u. Where r = t it is multiplied by zero, so those rows
// carry no tangent; with no other rows, this is flow matching.
func (b rows) predict(m *model.Model, w model.Weights) (u, target *gpu.Tensor) {
	n, k := b.v.Dim(0), b.intervals
	head := func(x *gpu.Tensor) *gpu.Tensor { return x.Slice(0, 0, k) }

	zt, v, t := b.zt, b.v, b.t
	if k > 0 {
		zt, t = zt.WithTangent(head(v)), t.WithTangent(t.Graph().Scalar(1).Broadcast(k, 1))
	}
	u = m.Velocity(w, model.Input{Z: zt.Reshape(m.Geometry.Batch(n)...), R: b.r, T: t, Labels: b.labels, Keys: b.keys}).Reshape(n, -1)
	if k == 0 {
		return u, v
	}
	interval := head(b.t).Broadcast(k, v.Dim(1)).Sub(head(b.r)) // at full size, it needs no kernel of its own
	return u, v.Sub(u.Tangent().Mul(interval).Pad(0, 0, n))
}

// meanSquare maps [B,D] to [B,1].
func meanSquare(x *gpu.Tensor) *gpu.Tensor { return x.Mul(x).Mean(1) }

// loss is each row's share of the batch's loss, given its squared error.
func (s Settings) loss(squared *gpu.Tensor) *gpu.Tensor {
	weight := squared.Detach().Shift(s.LossOffset).Pow(-s.LossPower)
	return squared.Mul(weight.Scale(1 / float64(s.Batch)))
}
