// Package gputest opens a device for tests.
package gputest

import (
	"os"
	"sync"
	"testing"

	"github.com/remeanflow/remeanflow/gpu"
	"github.com/remeanflow/remeanflow/gpu/device"
)

// Selector names the device that tests use: $REMEANFLOW_DEVICE, or the best.
func Selector() string { return os.Getenv("REMEANFLOW_DEVICE") }

// One engine serves a whole test binary, so that its pipelines are reused.
var open = sync.OnceValues(func() (*gpu.Engine, error) { return gpu.Open(Selector()) })

// Engine returns the test engine. A machine with no adapter fails the test.
func Engine(t testing.TB) *gpu.Engine {
	t.Helper()
	e, err := open()
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// Arena returns an arena that is released when the test ends.
func Arena(t testing.TB) *gpu.Arena {
	t.Helper()
	a := Engine(t).NewArena()
	t.Cleanup(a.Release)
	return a
}

// InEachPrecision runs a subtest in f32, and if the build has them one in f16 and one on
// tensor cores. Those need a driver with cooperative matrices, such as scripts/with-mesa's.
func InEachPrecision(t *testing.T, test func(t *testing.T, e *gpu.Engine)) {
	t.Helper()
	t.Run("f32", func(t *testing.T) { test(t, Engine(t)) })
	if device.BuiltWithHalf {
		InEachHalf(t, test)
	}
}

// InEachHalf is [InEachPrecision] without f32.
func InEachHalf(t *testing.T, test func(t *testing.T, e *gpu.Engine)) {
	t.Helper()
	t.Run("f16", func(t *testing.T) { test(t, Engine(t).In(gpu.Half)) })
	t.Run("tensor cores", func(t *testing.T) { test(t, TensorCores(t)) })
}

// TensorCores returns the test engine on cooperative matrices. A device without them fails the test.
func TensorCores(t testing.TB) *gpu.Engine {
	t.Helper()
	on := gpu.Arithmetic{TensorCores: gpu.TensorCoresOn}
	if err := Engine(t).Supports(on); err != nil {
		t.Fatalf("%v; make test-f16 runs the tests on a software driver that has them", err)
	}
	return Engine(t).Using(on)
}

// A100 is that GPU's target, for [gpu.Offline].
func A100() gpu.Target {
	return gpu.Target{
		BindingBytes: 1<<31 - 256, Bindings: 24, WorkgroupBytes: 48 << 10, Invocations: 1024, Multiprocessors: 108,
		Half: true, Subgroups: true, MatrixSide: 16, MaxSubgroup: 32,
	}
}
