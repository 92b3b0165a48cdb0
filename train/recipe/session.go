package recipe

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"slices"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train/data"
	"github.com/remeanflow/remeanflow/train/eval"
)

// A session holds the files that a runner has opened, so that checking them all
// before the first stage costs the stages nothing.
type session struct {
	Runner
	// Until pretraining is done, teacher is the model that it starts from.
	teacher, guide *model.Model
	vae            *vae.VAE
	set, view      *data.Set // as it is, and as the teacher sees it
	imported       *coupling.Arrays
	store          *coupling.Store
	reference      *eval.Reference
	closers        []func()

	dry         bool // it is for an estimate
	teacherSeen bool // its samples have been drawn
}

// begin checks the recipe and opens a teacher, or without one the start of
// pretraining. Close the session after use.
func (r Runner) begin(ctx context.Context, teacher string) (*session, error) {
	if err := cmp.Or(r.Recipe.Check(), r.Engine.Supports(r.Recipe.Arithmetic)); err != nil {
		return nil, err
	}
	s := &session{Runner: r}
	if err := s.openTeacher(ctx, teacher); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() {
	for _, c := range slices.Backward(s.closers) {
		c()
	}
}

// keep opens a thing unless the session has it, and closes it with the session.
func keep[T any, P interface {
	*T
	Close()
}](s *session, thing *P, open func() (P, error)) (P, error) {
	if *thing == nil {
		opened, err := open()
		if err != nil || opened == nil {
			return nil, err
		}
		*thing, s.closers = opened, append(s.closers, opened.Close)
	}
	return *thing, nil
}

func (s *session) progress(stage string) func(done, total int) {
	return func(done, total int) { s.report(Progress{Stage: stage, Done: done, Total: total}) }
}

func (s *session) loader() load.Options {
	return load.Options{Heads: s.Recipe.Heads, Note: s.Note, Progress: s.progress("download")}
}

func (s *session) openTeacher(ctx context.Context, path string) error {
	s.teacher = nil
	_, err := keep(s, &s.teacher, func() (*model.Model, error) {
		switch n := s.Recipe.Network; {
		case path != "":
			return s.loader().Teacher(ctx, path)
		case s.Recipe.Data == "":
			return nil, settings.Errorf("there is nothing to learn from: give --data, or a --teacher")
		case n.From != "":
			return s.fineTuned(ctx, n.From)
		}
		set, err := s.openSet(ctx, nil)
		if err != nil {
			return nil, err
		}
		return s.Recipe.Network.fresh(set, s.Recipe.Seed)
	})
	return err
}

// fineTuned gives a model the data's classes.
func (s *session) fineTuned(ctx context.Context, path string) (*model.Model, error) {
	var from *model.Model
	if _, err := keep(s, &from, func() (*model.Model, error) { return s.loader().Teacher(ctx, path) }); err != nil {
		return nil, err
	}
	set, err := s.openSet(ctx, &from.Description)
	if err != nil {
		return nil, err
	}
	if from.Encoding.Kind != set.Encoding.Kind || from.Geometry != set.Geometry() {
		return nil, fmt.Errorf("%s is for %s of %v, and the data is %s of %v", path, from.Encoding.Kind, from.Geometry, set.Encoding.Kind, set.Geometry())
	}
	from.Encoding = set.Encoding
	return from.WithClasses(set.Classes, s.Recipe.Seed)
}

// openGuide returns nil if the recipe has none, as do the next two.
func (s *session) openGuide(ctx context.Context) (*model.Model, error) {
	c := s.Recipe.Couple
	if c.Guide == "" || c.Guidance == 1 || c.Count == 0 {
		return nil, nil
	}
	return keep(s, &s.guide, func() (*model.Model, error) { return s.loader().Teacher(ctx, c.Guide) })
}

func (s *session) openVAE(ctx context.Context) (*vae.VAE, error) {
	if s.Recipe.VAE == "" {
		return nil, nil
	}
	return keep(s, &s.vae, func() (*vae.VAE, error) { return s.loader().VAE(ctx, s.Recipe.VAE) })
}

func (s *session) openImport(ctx context.Context) (*coupling.Arrays, error) {
	files := s.Recipe.Couple.Import
	if files.Images == "" {
		return nil, nil
	}
	return keep(s, &s.imported, func() (*coupling.Arrays, error) { return files.Open(ctx, s.teacher.Description) })
}

// openSet prepares the data for a model or, if that is nil, as the recipe says.
func (s *session) openSet(ctx context.Context, d *model.Description) (*data.Set, error) {
	return keep(s, &s.set, func() (*data.Set, error) {
		r := s.Recipe
		o := data.Options{Size: image.Pt(r.Size, r.Size), Flip: r.Flip, Note: s.Note, Progress: s.progress("decode")}
		v, err := s.openVAE(ctx)
		if err != nil {
			return nil, err
		}
		encoding := r.Network.latentEncoding()
		switch {
		case d != nil:
			pictures, err := vae.PicturesOf(*d, v)
			if err != nil && v != nil { // without a VAE, the data may be latents
				return nil, err
			}
			o.Size, o.Channels, encoding = pictures.Size(), pictures.Channels, d.Encoding
		case v != nil && r.Size == 0:
			o.Size = image.Pt(32, 32).Mul(v.Factor())
		case v != nil && r.Size%v.Factor() != 0:
			return nil, settings.Errorf("size is %d; with this VAE it must be a multiple of %d", r.Size, v.Factor())
		}
		if encoding.Latent() && v != nil {
			o.Latents = &data.Latents{Engine: s.Engine, VAE: v, Encoding: encoding, Mirrors: r.Couple.Real > 0}
		}
		o.LatentsOnly, o.CachedOnly = d != nil && encoding.Latent() && v == nil, s.dry
		set, err := o.Open(ctx, r.Data)
		if err == nil && d != nil {
			set.Encoding.Scale, set.Encoding.Bias = encoding.Scale, encoding.Bias
		}
		return set, err
	})
}

// openImages returns the data as the teacher sees it. If the recipe has none, the
// error starts with the reason for needing it.
func (s *session) openImages(ctx context.Context, reason string) (*data.Set, error) {
	if s.Recipe.Data == "" {
		return nil, settings.Errorf("%s --data", reason)
	}
	set, err := s.openSet(ctx, &s.teacher.Description)
	if err != nil {
		return nil, err
	}
	return keep(s, &s.view, func() (*data.Set, error) { return set.For(s.teacher.Description) })
}
