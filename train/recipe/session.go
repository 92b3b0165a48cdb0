package recipe

import (
	"context"
	"slices"

	"github.com/remeanflow/remeanflow/internal/settings"
	"github.com/remeanflow/remeanflow/model"
	"github.com/remeanflow/remeanflow/model/load"
	"github.com/remeanflow/remeanflow/model/vae"
	"github.com/remeanflow/remeanflow/sample/coupling"
	"github.com/remeanflow/remeanflow/train/data"
)

// A session holds the files that a runner has opened, so that checking them all
// before the first stage costs the stages nothing.
type session struct {
	Runner
	// Until pretraining is done, teacher is the model that it starts from.
	teacher, guide *model.Model
	set            *data.Set
	view           *data.View
	imported       *coupling.Arrays
	closers        []func()
}

// begin checks the recipe and opens a teacher, or without one the start of
// pretraining. Close the session after use.
func (r Runner) begin(teacher string) (*session, error) {
	if err := r.Recipe.Check(); err != nil {
		return nil, err
	}
	s := &session{Runner: r}
	if err := s.openTeacher(teacher); err != nil {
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
		if err != nil {
			return nil, err
		}
		*thing, s.closers = opened, append(s.closers, opened.Close)
	}
	return *thing, nil
}

func (s *session) loader() load.Options { return load.Options{Heads: s.Recipe.Heads, Note: s.Note} }

func (s *session) openTeacher(path string) error {
	s.teacher = nil
	_, err := keep(s, &s.teacher, func() (*model.Model, error) {
		if path != "" {
			return s.loader().Teacher(path)
		}
		if s.Recipe.Data == "" {
			return nil, settings.Errorf("there is nothing to learn from: give --data, or a --teacher")
		}
		set, err := s.openSet()
		if err != nil {
			return nil, err
		}
		return s.Recipe.Network.Start(set, s.Recipe.Seed, s.loader())
	})
	return err
}

// openGuide returns nil if the recipe has none.
func (s *session) openGuide() (*model.Model, error) {
	c := s.Recipe.Couple
	if c.Guide == "" || c.Guidance == 1 || c.Count == 0 {
		return nil, nil
	}
	return keep(s, &s.guide, func() (*model.Model, error) { return s.loader().Teacher(c.Guide) })
}

// openImport returns nil if the recipe has none.
func (s *session) openImport(ctx context.Context) (*coupling.Arrays, error) {
	files := s.Recipe.Couple.Import
	if files.Images == "" {
		return nil, nil
	}
	return keep(s, &s.imported, func() (*coupling.Arrays, error) { return files.Open(ctx, s.teacher.Description) })
}

func (s *session) openSet() (*data.Set, error) {
	return keep(s, &s.set, func() (*data.Set, error) { return data.Open(s.Recipe.Data) })
}

// openImages returns the data as the teacher sees it. If the recipe has none, the
// error starts with the reason for needing it.
func (s *session) openImages(ctx context.Context, reason string) (*data.View, error) {
	if s.Recipe.Data == "" {
		return nil, settings.Errorf("%s --data", reason)
	}
	set, err := s.openSet()
	if err != nil {
		return nil, err
	}
	return keep(s, &s.view, func() (_ *data.View, err error) {
		var v *vae.VAE
		if s.Recipe.VAE != "" {
			if _, err = keep(s, &v, func() (*vae.VAE, error) { return load.VAE(s.Recipe.VAE) }); err != nil {
				return nil, err
			}
		}
		return set.For(ctx, s.Engine, s.teacher.Description, v)
	})
}
