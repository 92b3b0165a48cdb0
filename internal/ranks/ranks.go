// Package ranks joins the processes of one job, over MPI in a build with the tag mpi.
//
// All ranks make the same calls in the same order. Each call begins with a roll call,
// which a rank that stops or fails answers by leaving. The others' call then returns
// [ErrLeft], so they can save their work, and nobody waits for ever.
package ranks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"time"
)

// ErrLeft means that another rank has stopped. [Group.Leave] tells why.
var ErrLeft = errors.New("another rank has stopped")

// A Group is this process among its job's. The nil group is a process on its own. It is
// for one goroutine at a time.
type Group struct {
	transport
	rank, size int
	local      int // the rank among those on this machine
	broken     bool
}

// A transport is the collective operations that a group is built on.
type transport interface {
	// rollCall returns every rank's number, or nil once the deadline has passed, if that is
	// set. It sleeps while it waits. The others spin, and so follow it.
	rollCall(own int, deadline time.Time) []int
	sum(x []float32)
	gather(own []byte, sizes []int) []byte
	finish()
	abort(status int)
}

// Join returns the group that a launcher has started this process in, or nil.
func Join() (*Group, error) {
	launched := 1
	for _, name := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"} {
		if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
			launched = n
			break
		}
	}
	if launched <= 1 {
		return nil, nil
	}
	g, err := join()
	if err == nil && g.size != launched {
		g.finish()
		err = errors.New("MPI does not see the others; give srun --mpi=pmix, or use mpirun")
	}
	if err != nil {
		return nil, fmt.Errorf("this is one of %d ranks, but %w", launched, err)
	}
	return g, nil
}

// Rank counts from 0.
func (g *Group) Rank() int { return cmp.Or(g, &Group{}).rank }

// Size is the number of ranks.
func (g *Group) Size() int { return cmp.Or(g, &Group{size: 1}).size }

// Local is the rank among those on this machine.
func (g *Group) Local() int { return cmp.Or(g, &Group{}).local }

// Leads reports whether this is the rank that writes and speaks for all.
func (g *Group) Leads() bool { return g.Rank() == 0 }

// Share is this rank's stretch of n things.
func (g *Group) Share(n int) (first, end int) {
	return n * g.Rank() / g.Size(), n * (g.Rank() + 1) / g.Size()
}

const leaving = -1

func (g *Group) meet(size int) ([]int, error) {
	if g.broken {
		return nil, ErrLeft
	}
	sizes := g.rollCall(size, time.Time{})
	if g.broken = slices.Contains(sizes, leaving); g.broken {
		return nil, ErrLeft
	}
	return sizes, nil
}

// Wait returns once every rank has called it.
func (g *Group) Wait() error {
	if g == nil {
		return nil
	}
	_, err := g.meet(0)
	return err
}

// Sum replaces x by the sum of every rank's.
func (g *Group) Sum(x []float32) error {
	if g == nil {
		return nil
	}
	sizes, err := g.meet(len(x))
	if err != nil {
		return err
	}
	if slices.Min(sizes) != slices.Max(sizes) {
		return errors.New("the ranks' arrays differ in size; give all the same command and the same kind of GPU")
	}
	g.sum(x)
	return nil
}

// Gather returns every rank's bytes.
func (g *Group) Gather(own []byte) (parts [][]byte, err error) {
	if g == nil {
		return [][]byte{own}, nil
	}
	sizes, err := g.meet(len(own))
	if err != nil {
		return nil, err
	}
	total := 0
	for _, size := range sizes {
		total += size
	}
	if total >= 1<<31 {
		return nil, fmt.Errorf("the ranks would exchange %d MiB at once, and MPI takes 2047; give a smaller --batch", total>>20)
	}
	all := g.gather(own, sizes)
	for _, size := range sizes {
		parts, all = append(parts, all[:size:size]), all[size:]
	}
	return parts, nil
}

// Exchange returns every rank's value, by way of JSON.
func Exchange[T any](g *Group, own T) ([]T, error) {
	text, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	parts, err := g.Gather(text)
	all := make([]T, len(parts))
	for i, part := range parts {
		err = cmp.Or(err, json.Unmarshal(part, &all[i]))
	}
	return all, err
}

// Spread has the ranks take n tasks in turn, and yields all the results in order, to each.
func (g *Group) Spread(n int, task func(i int) ([]byte, error)) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for first := 0; first < n; first += g.Size() {
			var own []byte
			var err error
			if i := first + g.Rank(); i < n {
				own, err = task(i)
			}
			var parts [][]byte
			if err == nil {
				parts, err = g.Gather(own)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, part := range parts[:min(len(parts), n-first)] {
				if !yield(part, nil) {
					return
				}
			}
		}
	}
}

// An Ending is how a rank's work ended.
type Ending struct {
	Status  int    // of the process
	Message string // may be empty
}

// Leave ends the group, and returns every rank's ending. A rank that has failed gives the
// others half a minute to notice. After that it calls last, and kills the job.
func (g *Group) Leave(own Ending, failed bool, last func()) []Ending {
	if g == nil {
		return []Ending{own}
	}
	var deadline time.Time
	if failed {
		deadline = time.Now().Add(30 * time.Second)
	}
	if !g.broken && g.rollCall(leaving, deadline) == nil {
		last()
		g.abort(own.Status)
	}
	g.broken = false
	all, _ := Exchange(g, own) // everyone is here now, and an ending always encodes
	g.finish()
	return all
}
