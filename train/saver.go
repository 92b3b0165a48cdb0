package train

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/remeanflow/remeanflow/internal/disk"
	"github.com/remeanflow/remeanflow/internal/tensorfile"
)

// Bounds on the default time between checkpoints.
const (
	minSaveEvery = 10 * time.Second
	maxSaveEvery = 10 * time.Minute
)

// A saver writes a job's checkpoints in the background, one at a time, and keeps the one
// before the newest.
type saver struct {
	path, previous string
	every          time.Duration // 0 goes by their cost

	step    int // of the newest that is written, or being written
	last    time.Time
	cost    time.Duration
	writing chan error // nil unless one is being written
}

// newest leaves the newest whole checkpoint at the path, and reports whether there is one.
func (s *saver) newest(note func(string)) (bool, error) {
	if !disk.Exists(s.path) {
		return false, nil
	}
	damage := verify(s.path)
	if damage == nil || verify(s.previous) != nil {
		return true, damage
	}
	note(fmt.Sprintf("%v; resuming from the checkpoint before it", damage))
	if err := os.Rename(s.previous, s.path); err != nil {
		return true, disk.Describe("write", s.path, err)
	}
	return true, nil
}

// due reports whether it is time for another, or why the last one failed.
func (s *saver) due() (bool, error) {
	if s.writing != nil && len(s.writing) == 0 {
		return false, nil
	}
	err := s.wait()
	return time.Since(s.last) > cmp.Or(s.every, min(max(100*s.cost, minSaveEvery), maxSaveEvery)), err
}

// wait returns once nothing is being written.
func (s *saver) wait() (err error) {
	if s.writing != nil {
		err, s.writing = <-s.writing, nil
	}
	return err
}

// write starts on a step's snapshot, which was begun at a time. Wait before another.
func (s *saver) write(step int, snap snapshot, begun time.Time) error {
	s.step, s.writing = step, make(chan error, 1)
	go func(done chan<- error) {
		// A link leaves the newest in place until its successor is whole. Where there
		// are no links, there is no fallback.
		_ = os.Remove(s.previous)
		_ = os.Link(s.path, s.previous)
		err := tensorfile.Write(s.path, snap.tensors, snap.metadata)
		s.last, s.cost = time.Now(), time.Since(begun)
		done <- err
	}(s.writing)
	if snap.detached {
		return nil
	}
	return s.wait()
}
