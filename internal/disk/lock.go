package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// ErrBusy means that another job holds a lock.
var ErrBusy = errors.New("another job is writing")

// Lock creates a folder if need be and takes it for this process, until unlock
// is called or the process dies. It removes what killed writers left of files with
// the job's ending; other files may be being written there still.
func Lock(dir, ending string) (unlock func(), err error) {
	return lock(filepath.Join(dir, ".lock"), dir, ending)
}

// Claim is like [Lock] for one file, so that jobs can share a folder.
func Claim(path string) (release func(), err error) {
	dir := filepath.Dir(path)
	return lock(filepath.Join(dir, ".locks", filepath.Base(path)+".lock"), dir, tail(path))
}

// Await is like [Claim], but waits its turn. It calls waiting once if it has to.
func Await(ctx context.Context, path string, waiting func()) (release func(), err error) {
	for first := true; ; first = false {
		if release, err = Claim(path); !errors.Is(err, ErrBusy) {
			return release, err
		}
		if first {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func lock(file, dir, ending string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return nil, Describe("create", dir, err)
	}
	heldBefore := Exists(file)
	l := flock.New(file, flock.SetPermissions(0o666))
	switch locked, err := l.TryLock(); {
	case err != nil:
		return nil, Describe("write in", dir, err)
	case !locked:
		return nil, fmt.Errorf("%w to %s", ErrBusy, dir)
	}
	var entries []os.DirEntry
	if heldBefore { // listing a store's folder for each new shard would take quadratic time
		entries, _ = os.ReadDir(dir) // tidying is best effort
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ending+partialSuffix) {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
	return func() { _ = l.Unlock() }, nil
}
