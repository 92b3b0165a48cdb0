package train

import (
	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// rows are a micro-batch in a graph. Only the first intervals have r < t.
type rows struct {
	zt, v     *gpu.Tensor // [B,D]: the point on the flow, and the velocity there
	r, t      *gpu.Tensor // [B,1]
	strength  *gpu.Tensor // [B,1], of guidance; nil for none
	labels    *gpu.Tensor // [B]
	keys      *gpu.Tensor // [B,4], for dropout; nil for none
	intervals int
}

// inject mixes fresh noise into z, with the share ρ [B,1] of the variance (equation 8).
func inject(z, fresh, rho *gpu.Tensor) *gpu.Tensor {
	return z.Mul(rho.Scale(-1).Shift(1).Sqrt()).Add(fresh.Mul(rho.Sqrt()))
}

// between puts the rows on the straight line from images x to their noise z.
func (b rows) between(x, z *gpu.Tensor) rows {
	b.v = z.Sub(x)
	b.zt = x.Add(b.v.Mul(b.t))
	return b
}

// instant is a network's velocity at the rows' points, as a constant [B,D].
func (b rows) instant(m *model.Model, w model.Weights) *gpu.Tensor {
	n := b.zt.Dim(0)
	in := model.Input{Z: b.zt.Reshape(m.Geometry.Batch(n)...), R: b.t, T: b.t, Labels: b.labels, Guidance: b.strength}
	return m.Velocity(w, in).Reshape(n, -1).Detach()
}

// guided replaces v by the velocity of the guided flow, with ω and κ [B,1]:
//
//	ṽ = ω·v + κ·u(z_t, t, t, label) + (1 − ω − κ)·u(z_t, t, t, null)
//
// Once u has learned ṽ, it is u₀ + s·(v − u₀) on average, for the strength
// s = ω/(1 − κ). Equation 7 is the case κ = 0. The class term is taken at the row's
// strength and the null term at 1, both in one pass.
func (b rows) guided(m *model.Model, w model.Weights, omega, kappa *gpu.Tensor) rows {
	g, n := b.v.Graph(), b.v.Dim(0)
	both := rows{
		zt: b.zt.Concat(0, b.zt), t: b.t.Concat(0, b.t),
		labels: b.labels.Concat(0, g.Scalar(float64(len(m.Classes))).Broadcast(n)),
	}
	if b.strength != nil {
		both.strength = b.strength.Concat(0, g.Scalar(1).Broadcast(n, 1))
	}
	u := both.instant(m, w)
	class, null := u.Slice(0, 0, n), u.Slice(0, n, n)
	b.v = null.Add(b.v.Sub(null).Mul(omega)).Add(class.Sub(null).Mul(kappa))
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
	in := model.Input{Z: zt.Reshape(m.Geometry.Batch(n)...), R: b.r, T: t, Labels: b.labels, Guidance: b.strength, Keys: b.keys}
	u = m.Velocity(w, in).Reshape(n, -1)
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
