package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/remeanflow/remeanflow/gpu/device"
	"github.com/remeanflow/remeanflow/gpu/internal/compile"
	"github.com/remeanflow/remeanflow/gpu/internal/ir"
)

// memory backs the buffers that programs name with those of one device.
type memory struct {
	mu    sync.Mutex
	owned map[*ir.Buffer]*device.Buffer // by arenas

	// All plans share their scratch buffers, since they run one at a time.
	running sync.Mutex             // held while a plan is submitted
	users   map[*device.Buffer]int // plans that use each scratch buffer
}

func (e *Engine) allocate(bytes int) (*device.Buffer, error) {
	buffer, err := e.device.NewBuffer(bytes)
	if errors.Is(err, device.ErrOutOfMemory) {
		err = fmt.Errorf("%w: %w", ErrTooLarge, err)
	}
	return buffer, err
}

// own backs buffers until the arena is released. Offline, it only checks their sizes.
func (a *Arena) own(buffers ...*ir.Buffer) error {
	e := a.engine
	for _, b := range buffers {
		if err := compile.CheckFits(b.Bytes, e.target); err != nil {
			return err
		}
		if e.Offline() {
			continue
		}
		backing, err := e.allocate(b.Bytes)
		if err != nil {
			return err
		}
		e.memory.mu.Lock()
		e.memory.owned[b] = backing
		e.memory.mu.Unlock()
		a.releases = append(a.releases, func() {
			e.memory.mu.Lock()
			defer e.memory.mu.Unlock()
			delete(e.memory.owned, b)
			backing.Release()
		})
	}
	return nil
}

// backing finds a buffer that an arena owns.
func (e *Engine) backing(b *ir.Buffer) (*device.Buffer, error) {
	if e.Offline() {
		return nil, errOffline
	}
	e.memory.mu.Lock()
	defer e.memory.mu.Unlock()
	if backing := e.memory.owned[b]; backing != nil {
		return backing, nil
	}
	return nil, errors.New("an array has been released, or belongs to another device")
}

// A loan is the scratch buffers that back one pass's.
type loan map[*ir.Buffer]*device.Buffer

// borrow takes the engine's scratch buffers, adding to them as needed. Give the loan back
// even if it fails.
func (e *Engine) borrow(scratch []*ir.Buffer) (_ loan, err error) {
	m := e.memory
	m.running.Lock()
	defer m.running.Unlock()
	lent := loan{}
	free := slices.SortedFunc(maps.Keys(m.users), func(a, b *device.Buffer) int { return cmp.Compare(a.Size(), b.Size()) })
	for _, b := range slices.SortedStableFunc(slices.Values(scratch), func(a, b *ir.Buffer) int { return cmp.Compare(b.Bytes, a.Bytes) }) {
		var backing *device.Buffer
		if i := slices.IndexFunc(free, func(f *device.Buffer) bool { return f.Size() >= b.Bytes }); i >= 0 {
			backing = free[i]
			free = slices.Delete(free, i, i+1)
		} else if backing, err = e.allocate(b.Bytes); err != nil {
			return lent, err
		}
		lent[b] = backing
		m.users[backing]++
	}
	return lent, nil
}

func (e *Engine) giveBack(lent loan) {
	m := e.memory
	m.running.Lock()
	defer m.running.Unlock()
	for _, backing := range lent {
		if m.users[backing]--; m.users[backing] == 0 {
			delete(m.users, backing)
			backing.Release()
		}
	}
}
