package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/internal/settings"
)

// TensorCores says whether large f16 products run on cooperative matrices, which is how
// WebGPU reaches tensor cores. The zero value means [TensorCoresAuto].
type TensorCores string

const (
	// TensorCoresAuto takes them for f16 on a hardware GPU that passes a self-test.
	TensorCoresAuto TensorCores = "auto"
	// TensorCoresOn insists on them, even where a software driver emulates them. It implies [Half].
	TensorCoresOn TensorCores = "on"
	// TensorCoresOff does without them.
	TensorCoresOff TensorCores = "off"
)

// Arithmetic is the choices that decide a network's bits on one device. It is settled once
// neither of them is automatic. In a record of work that is done, an empty one means f32, or off.
type Arithmetic struct {
	Precision   Precision   `json:"precision,omitempty" toml:"precision"`
	TensorCores TensorCores `json:"tensor_cores,omitempty" toml:"tensor_cores"`
}

// The three that are settled.
var (
	inSingle      = Arithmetic{Single, TensorCoresOff}
	inHalf        = Arithmetic{Half, TensorCoresOff}
	onTensorCores = Arithmetic{Half, TensorCoresOn}
)

// Validate reports a choice that does not exist, or two that contradict each other.
func (a Arithmetic) Validate() error {
	if a.Precision == Single && a.TensorCores == TensorCoresOn {
		return settings.Errorf("tensor cores are on, which needs the precision f16, and the precision is f32")
	}
	return cmp.Or(a.Precision.Check(),
		settings.OneOf("tensor_cores", cmp.Or(a.TensorCores, TensorCoresAuto), TensorCoresAuto, TensorCoresOn, TensorCoresOff))
}

// Label names a settled arithmetic.
func (a Arithmetic) Label() string {
	if a.TensorCores == TensorCoresOn {
		return "f16 on tensor cores"
	}
	return string(cmp.Or(a.Precision, Single))
}

// Using returns an engine on the same device whose graphs have an arithmetic, which must be settled.
func (e *Engine) Using(a Arithmetic) *Engine {
	other := *e
	other.tensorCores = a.TensorCores == TensorCoresOn
	other.half = other.tensorCores || a.Precision == Half
	return &other
}

// Arithmetic is that of this engine's graphs.
func (e *Engine) Arithmetic() Arithmetic {
	if e.tensorCores {
		return onTensorCores
	}
	return Arithmetic{e.Precision(), TensorCoresOff}
}

// Arithmetics lists the settled ones that the engine supports and that agree with what is asked.
func (e *Engine) Arithmetics(asked Arithmetic) []Arithmetic {
	return slices.DeleteFunc([]Arithmetic{inSingle, inHalf, onTensorCores}, func(a Arithmetic) bool {
		return e.Supports(a) != nil || !slices.Contains([]Precision{"", Auto, a.Precision}, asked.Precision) ||
			!slices.Contains([]TensorCores{"", TensorCoresAuto, a.TensorCores}, asked.TensorCores)
	})
}

// Supports reports why the engine cannot do as it is asked.
func (e *Engine) Supports(a Arithmetic) error {
	if err := a.Validate(); err != nil || a.TensorCores != TensorCoresOn {
		return cmp.Or(err, e.Offers(a.Precision))
	}
	switch {
	case e.target.MatrixSide > 0:
		return nil
	case e.Offline():
		return errors.New("the target has no cooperative matrices")
	case device.BuiltWithHalf:
		return fmt.Errorf("the driver of %s offers no cooperative matrices of 8×8 or 16×16", e.device.Info().Name)
	default:
		return errors.New("this build cannot use tensor cores; the one from make build TAGS=wgpunext can")
	}
}

// Choose settles an arithmetic. Tensor cores come first, so that an automatic precision is
// chosen by the f16 that would really run; see [Engine.Settle]. It says why wherever it ran
// a trial, or passed over tensor cores that this build could have used.
func (e *Engine) Choose(ctx context.Context, asked Arithmetic, trial Trial) (_ Arithmetic, why string, err error) {
	if err := e.Supports(asked); err != nil {
		return asked, "", err
	}
	half, reasons := inHalf, []string{}
	switch {
	case asked.TensorCores == TensorCoresOn:
		return onTensorCores, "", e.testTensorCores(ctx)
	case asked.TensorCores == TensorCoresOff || cmp.Or(asked.Precision, Single) == Single || !e.target.Half:
	default:
		if objection := e.objection(ctx); objection != nil {
			reasons = append(reasons, "tensor cores are off: "+objection.Error())
		} else {
			half = onTensorCores
		}
	}
	if ctx.Err() != nil {
		return asked, "", context.Cause(ctx)
	}
	p, why, err := e.Using(half).Settle(ctx, asked.Precision, trial)
	if why != "" {
		reasons = append(reasons, why)
	}
	return e.Using(half).In(p).Arithmetic(), strings.Join(reasons, "; "), err
}

// objection is why tensor cores are not to be taken unasked.
func (e *Engine) objection(ctx context.Context) error {
	if err := e.Supports(onTensorCores); err != nil {
		return err
	}
	if e.target.Schedule == Direct {
		return errors.New("a software driver only emulates them")
	}
	return e.testTensorCores(ctx)
}

// Continue is the arithmetic to ask for when work that was begun in one goes on. Automatic
// choices keep what it was begun with, if the engine can. Any change comes with a note.
func (e *Engine) Continue(asked, begun Arithmetic) (a Arithmetic, note string) {
	if begun.Precision == "" {
		return asked, ""
	}
	a.Precision, _ = e.Resume(asked.Precision, begun.Precision)
	switch automatic := cmp.Or(asked.TensorCores, TensorCoresAuto) == TensorCoresAuto; {
	case asked.TensorCores == TensorCoresOn:
		a = onTensorCores
	case !automatic || a.Precision == Single:
		a.TensorCores = TensorCoresOff
	case begun.Precision == Single: // nothing was chosen for f16 yet
		return a, fmt.Sprintf("the work was in %s, and goes on in %s", Single, Half)
	case begun.TensorCores == TensorCoresOn && e.Supports(onTensorCores) == nil:
		a = onTensorCores
	default:
		a.TensorCores = TensorCoresOff
	}
	switch {
	case a.Label() != begun.Label():
		note = fmt.Sprintf("the work was in %s, and goes on in %s", begun.Label(), a.Label())
	case a.TensorCores == TensorCoresOff && asked.TensorCores != TensorCoresOff && asked.Precision != Single && e.HasTensorCores():
		note = fmt.Sprintf("tensor cores are off, as when the work was begun, in %s", begun.Label())
	}
	return a, note
}

// HasTensorCores reports whether the engine could use real ones, which a software driver
// does not have.
func (e *Engine) HasTensorCores() bool { return e.target.MatrixSide > 0 && e.target.Schedule != Direct }
