package sample

import (
	"context"
	"fmt"
	"math"
	"sort"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
)

// A Choice is a solver with its number of steps.
type Choice struct {
	Solver Solver `json:"solver,omitempty"`
	Steps  int    `json:"steps,omitempty"`
	// If [Choose] made it, Error is its error on the trial and Target the one that it
	// had to match; see [Probe.Try].
	Error  float64 `json:"error,omitempty"`
	Target float64 `json:"target,omitempty"`
}

func (c Choice) String() string {
	text := fmt.Sprintf("%d %s steps", c.Steps, c.Solver)
	if c.Target > 0 {
		text += fmt.Sprintf(", with an error of %.3g levels against a target of %.3g", c.Error, c.Target)
	}
	return text
}

const (
	// A reference has at least fineness times the steps of the choice, which makes
	// its own error some tens of times smaller.
	fineness     = 3
	minReference = 96
	maxSteps     = 512
	// roundoff is about the error that float32 leaves in any solve.
	roundoff = 1e-3
	// A few images make most of the error, so a trial can flatter a solver. To hold for
	// other noise, it must beat the target by this factor.
	margin = 1.5
)

// Choose finds the solver and steps that cost the fewest evaluations, and whose error
// is no worse than the options' tolerance, or than that of their steps of Heun's method.
func Choose(ctx context.Context, e *gpu.Engine, m *model.Model, o Options, trial Trial) (_ Choice, err error) {
	if o, err = o.Resolve(m); err != nil {
		return Choice{}, err
	}
	p, err := NewProbe(ctx, e, m, o, trial)
	if err != nil {
		return Choice{}, err
	}
	defer p.Close()
	for steps := max(minReference, fineness*min(o.Steps, maxSteps)); ; steps = min(3*steps, fineness*maxSteps) {
		if err := p.Refine(ctx, steps); err != nil {
			return Choice{}, err
		}
		s := search{Probe: p, limit: steps / fineness}
		switch best, err := s.run(ctx, o.Method); {
		case err != nil || best.Solver != "":
			return best, err
		case s.limit >= maxSteps:
			return best, fmt.Errorf("no solver reaches an error of %g levels on this model within %d steps; give a larger tolerance", o.Tolerance, maxSteps)
		}
	}
}

// A search is for the cheapest choice of at most limit steps.
type search struct {
	*Probe
	limit  int
	target float64
	best   Choice
}

func (s *search) run(ctx context.Context, m Method) (_ Choice, err error) {
	if s.target = m.Tolerance; m.Tolerance == 0 {
		s.best = Choice{Solver: Heun, Steps: m.Steps}
		if s.best.Error, err = s.Try(ctx, s.best); err != nil {
			return Choice{}, err
		}
		if math.IsInf(s.best.Error, 1) {
			return Choice{}, errNotFinite
		}
		s.target = math.Hypot(s.best.Error, roundoff)
	}
	solvers := []Solver{Exponential, Adams}
	if !s.sampler.model.Path.InSigma() {
		solvers = solvers[1:]
	}
	for _, solver := range solvers {
		if err := s.improve(ctx, solver); err != nil {
			return Choice{}, err
		}
	}
	s.best.Target = s.target
	return s.best, nil
}

// improve looks for the fewest steps of a solver that beat the best choice so far.
// Errors fall about as the cube of the steps, which guides it to few tries.
func (s *search) improve(ctx context.Context, solver Solver) (err error) {
	failed, passed := 0, s.limit+1 // the answer lies between them
	next := s.limit / 2
	if s.best.Solver != "" {
		passed = sort.Search(2*s.limit, func(n int) bool {
			return n > 0 && s.Evaluations(Choice{Solver: solver, Steps: n}) >= s.Evaluations(s.best)
		})
		if s.best.Solver != Heun { // one try will likely settle it
			next = passed
		}
	}
	for passed-failed > 1 {
		c := Choice{Solver: solver, Steps: min(max(next, failed+1), passed-1)}
		if c.Error, err = s.Try(ctx, c); err != nil {
			return err
		}
		excess := margin * c.Error / s.target
		if excess <= 1 {
			passed, s.best = c.Steps, c
		} else {
			failed = c.Steps
		}
		next = int(math.Ceil(float64(c.Steps) * math.Cbrt(min(excess, 8))))
	}
	return nil
}
