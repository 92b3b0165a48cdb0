package main

import (
	"cmp"
	"context"

	"github.com/spf13/pflag"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample"
)

const (
	modelUsage       = "a `MODEL` file, a run folder, an EDM2 .pkl, a SiT .pt, or the name of a published one"
	guidanceUsage    = "guidance strength `W`; 1 is none"
	guideUsage       = "guide away from this weaker `MODEL`, not from the null class"
	intervalUsage    = "guide only where t is in `LOW,HIGH`; noise is at t = 1"
	toleranceUsage   = "choose the cheapest solver whose error is at most `E` levels of an 8-bit pixel, root mean square"
	headsUsage       = "`N` attention heads in a SiT checkpoint, which does not store them (default by its width)"
	precisionUsage   = "`NAME`: f32, f16, or auto for f16 where it is faster and agrees"
	tensorCoresUsage = "`WHEN` f16 runs on tensor cores: on, which implies f16; off; or auto, on a GPU that passes a self-test"
	batchUsage       = "`N` images on the device at once; it changes only the speed (default by the model's size)"
)

// A subject is a model to sample from, with the flags that say how.
type subject struct {
	flags                    *pflag.FlagSet
	path, guidePath, vaePath string
	loader                   func(*app) load.Options

	model   *model.Model
	options sample.Options
	vae     *vae.VAE
}

func declareSubject(flags *pflag.FlagSet) *subject {
	s := &subject{flags: flags}
	o := &s.options
	flags.StringVar(&s.path, "model", "", modelUsage)
	flags.StringVar((*string)(&o.Solver), "solver", "", "`NAME`: meanflow (a student's default), heun (a teacher's), auto, euler, adams or exponential")
	flags.IntVar(&o.Steps, "steps", 0, "`N` solver steps (default 1 for a student, otherwise 32); for auto, the Heun steps to match")
	flags.Float64Var(&o.Tolerance, "tolerance", 0, toleranceUsage)
	flags.Float64Var(&o.Guidance, "guidance", 1, guidanceUsage)
	flags.StringVar(&s.guidePath, "guide", "", guideUsage)
	flags.TextVar(&o.GuidanceInterval, "guidance-interval", sample.Interval{}, intervalUsage)
	flags.StringVar(&s.vaePath, "vae", "", "the diffusers folder `DIR` of the VAE that decodes a latent model, or sd-vae-ft-mse")
	s.loader = loader(flags)
	flags.IntVar(&o.Batch, "batch", 0, batchUsage)
	declareArithmetic(flags, &o.Arithmetic, precisionUsage, tensorCoresUsage)
	return s
}

func declareArithmetic(flags *pflag.FlagSet, a *gpu.Arithmetic, precision, tensorCores string) {
	flags.StringVar((*string)(&a.Precision), "precision", string(gpu.Auto), precision)
	flags.StringVar((*string)(&a.TensorCores), "tensor-cores", string(gpu.TensorCoresAuto), tensorCores)
}

// declareArithmetics is for a command that goes through every arithmetic, unless it is told which.
func declareArithmetics(flags *pflag.FlagSet, a *gpu.Arithmetic) {
	declareArithmetic(flags, a, "only in the precision `NAME`, f32 or f16; auto is both", "only with tensor cores `WHEN`: on or off; auto is both")
}

// open checks the flags and opens their files. Close the subject if it succeeds.
func (s *subject) open(ctx context.Context, app *app) error {
	err := cmp.Or(positive(s.flags, "steps", "tolerance", "guidance", "batch"), s.options.Check(), s.options.Validate())
	if err == nil {
		s.model, err = s.loader(app).Open(ctx, s.path)
	}
	if err == nil && s.guidePath != "" {
		s.options.Guide, err = s.loader(app).Teacher(ctx, s.guidePath)
	}
	if err == nil && s.vaePath != "" {
		s.vae, err = s.loader(app).VAE(ctx, s.vaePath)
	}
	if err != nil {
		s.close()
	}
	return err
}

func (s *subject) close() {
	for _, m := range []*model.Model{s.model, s.options.Guide} {
		if m != nil {
			m.Close()
		}
	}
	if s.vae != nil {
		s.vae.Close()
	}
}
