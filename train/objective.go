package train

import (
	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// rows are a micro-batch in a graph. Only the first intervals have r < t.
type rows struct {
	x, z      *gpu.Tensor // [B,D]: the image and its noise
	r, t      *gpu.Tensor // [B,1]
	labels    *gpu.Tensor // [B]
	intervals int
}

// squaredError is each row's mean of (u − target)², as [B,1].
//
// The target is v − (t − r)·du/dt, a constant for the gradient (equation 6). The
// derivative follows the flow, along (dz, dr, dt) = (v, 0, 1), and comes from the
// same forward pass as u. Where r = t it is multiplied by zero, so those rows
// carry no tangent; with no other rows, this is flow matching.
func squaredError(m *model.Model, w model.Weights, b rows) *gpu.Tensor {
	n, k := b.x.Dim(0), b.intervals
	head := func(x *gpu.Tensor) *gpu.Tensor { return x.Slice(0, 0, k) }

	v := b.z.Sub(b.x)
	zt, t := b.x.Add(v.Mul(b.t)), b.t
	if k > 0 {
		zt, t = zt.WithTangent(head(v)), t.WithTangent(t.Graph().Scalar(1).Broadcast(k, 1))
	}
	u := m.Velocity(w, model.Input{Z: zt.Reshape(m.Geometry.Batch(n)...), R: b.r, T: t, Labels: b.labels}).Reshape(n, -1)

	target := v
	if k > 0 {
		target = v.Sub(u.Tangent().Mul(head(b.t.Sub(b.r))).Pad(0, 0, n))
	}
	miss := u.Sub(target)
	return miss.Mul(miss).Mean(1)
}

// loss is each row's share of the batch's loss, given its squared error.
func (s Settings) loss(squared *gpu.Tensor) *gpu.Tensor {
	weight := squared.Detach().Shift(s.LossOffset).Pow(-s.LossPower)
	return squared.Mul(weight.Scale(1 / float64(s.Batch)))
}
