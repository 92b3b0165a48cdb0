package train

import (
	"cmp"
	"math"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
)

// An Objective is what a network is trained to output.
type Objective string

// The objectives. With z_t = (1 − t)·x + t·z and v = z − x:
const (
	// FlowMatching regresses u(z_t, t, t) on v (the paper's equation 1).
	FlowMatching Objective = "flow"
	// MeanFlow regresses u(z_t, r, t) on v − (t − r)·du/dt (equations 5 and 6).
	MeanFlow Objective = "meanflow"
)

// Omega is a rule for the weight ω of the data's own velocity at guidance strength s.
// The network's estimate makes up the rest, so a lower ω gives a calmer target.
type Omega string

// The rules. The default is OmegaRising for EDM2, and OmegaOne for other families.
const (
	OmegaOne    Omega = "one"    // ω = 1
	OmegaRising Omega = "rising" // ω = max(1, s − 1)
	OmegaFull   Omega = "full"   // ω = s, which is equation 7
)

func (o Omega) at(strength float64) float64 {
	switch o {
	case OmegaRising:
		return max(1, strength-1)
	case OmegaFull:
		return strength
	default:
		return 1
	}
}

// Settings are everything about training that changes the weights.
type Settings struct {
	Objective Objective `json:"objective" toml:"-"`
	Steps     int       `json:"steps"     toml:"steps"`
	Batch     int       `json:"batch"     toml:"batch"`
	// MicroBatch is the most rows on the device at once; 0 is as many as fit.
	// It changes the weights only by rounding.
	MicroBatch int `json:"micro_batch" toml:"micro_batch"`

	Times Times `json:"times" toml:"times"`
	// IntervalEvery gives r < t to one MeanFlow row in so many. The rest have r = t.
	IntervalEvery int `json:"interval_every" toml:"interval_every"`
	// A row's loss is m/(m + LossOffset)^LossPower, where m is its mean squared
	// error and the divisor is held constant.
	LossPower  float64 `json:"loss_power"  toml:"loss_power"`
	LossOffset float64 `json:"loss_offset" toml:"loss_offset"`
	// LabelDrop is the share of rows that get the null class, for guidance.
	LabelDrop float64 `json:"label_drop" toml:"label_drop"`
	// Rho mixes fresh noise into each pair's own.
	Rho Rho `json:"rho,omitempty" toml:"rho"`

	// A model with an input for guidance is trained on the guided flow. The share
	// Unguided of its rows have strength 1, and the rest one drawn evenly up to the
	// model's limit.
	Unguided float64 `json:"unguided,omitempty" toml:"-"`
	Omega    Omega   `json:"omega,omitempty"    toml:"-"`

	// The learning rate rises to Rate over Warmup steps, and falls to zero over
	// the last Decay share of the steps. A Rate of 0 takes the network's own.
	Rate        float64 `json:"rate"         toml:"rate"`
	Warmup      int     `json:"warmup"       toml:"warmup"`
	Decay       float64 `json:"decay"        toml:"decay"`
	Beta1       float64 `json:"beta1"        toml:"beta1"`
	Beta2       float64 `json:"beta2"        toml:"beta2"`
	WeightDecay float64 `json:"weight_decay" toml:"weight_decay"`
	// MaxNorm clips the gradient's length; 0 is never.
	MaxNorm float64 `json:"max_norm" toml:"max_norm"`
	// EMA is the decay of the moving average that becomes the model.
	EMA float64 `json:"ema" toml:"ema"`

	Seed uint64 `json:"seed" toml:"-"`
	// Arithmetic changes the weights only by rounding, so a run may go on in another.
	gpu.Arithmetic `json:"-" toml:"-"`
}

// Defaults are settings that suit a small network.
func Defaults(objective Objective) Settings {
	s := Settings{
		Objective: objective, Steps: 20_000, Batch: 128,
		Times: Uniform, IntervalEvery: 4, LossPower: 0.5, LossOffset: 0.01, LabelDrop: 0.1,
		Warmup: 100, Decay: 1, Beta1: 0.9, Beta2: 0.99, MaxNorm: 1, EMA: 0.999,
	}
	if objective == MeanFlow {
		s.Times = UShaped
	}
	return s
}

// Check reports the first setting that cannot work.
func (s Settings) Check() error {
	return cmp.Or(
		settings.OneOf("objective", s.Objective, FlowMatching, MeanFlow),
		settings.InRange("steps", s.Steps, 1, 1_000_000_000),
		settings.InRange("batch", s.Batch, 1, 65536),
		settings.InRange("micro_batch", s.MicroBatch, 0, 65536),
		settings.OneOf("times", s.Times, Uniform, UShaped, LogitNormal),
		settings.InRange("interval_every", s.IntervalEvery, 1, 65536),
		settings.InRange("loss_power", s.LossPower, 0, 2),
		settings.InRange("loss_offset", s.LossOffset, 1e-12, 1000),
		settings.InRange("label_drop", s.LabelDrop, 0, 1),
		s.Rho.check(),
		s.Validate(),
		settings.InRange("unguided", s.Unguided, 0, 1),
		settings.OneOf("omega", cmp.Or(s.Omega, OmegaOne), OmegaOne, OmegaRising, OmegaFull),
		settings.InRange("rate", s.Rate, 0, math.MaxFloat32),
		settings.InRange("warmup", s.Warmup, 0, 1_000_000_000),
		settings.InRange("decay", s.Decay, 0, 1),
		settings.InRange("beta1", s.Beta1, 0, 0.9999),
		settings.InRange("beta2", s.Beta2, 0, 0.99999),
		settings.InRange("weight_decay", s.WeightDecay, 0, 100),
		settings.InRange("max_norm", s.MaxNorm, 0, 1e9),
		settings.InRange("ema", s.EMA, 0, 0.999999),
	)
}

// resolve fills in what depends on the model.
func (s Settings) resolve(m *model.Model) Settings {
	s.Rate = cmp.Or(s.Rate, m.Network.Rate(m.Fresh()))
	if m.MaxGuidance > 0 && s.Omega == "" {
		if s.Omega = OmegaOne; m.Network.Family() == "edm2" {
			s.Omega = OmegaRising
		}
	}
	return s
}

// rate is the learning rate of a step, counting from 0.
func (s Settings) rate(step int) float64 {
	share := min(1, float64(step+1)/float64(max(s.Warmup, 1)))
	if s.Decay > 0 {
		share = min(share, (1-float64(step)/float64(s.Steps))/s.Decay)
	}
	return s.Rate * max(share, 0)
}

// averageDecay warms the moving average up, as the power-function average of
// Karras et al. (2024) with exponent 7. A plain 0.9999 would still be 82% start
// weights after 2,000 steps.
func (s Settings) averageDecay(step int) float64 {
	return min(s.EMA, math.Pow(1-1/float64(step+1), 8))
}
