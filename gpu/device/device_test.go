package device

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

func open(t *testing.T) *Device {
	t.Helper()
	d, err := Open(os.Getenv("REMEANFLOW_DEVICE"))
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

// ticker is a kernel that adds 1 to word 0, after some busywork.
func ticker(t *testing.T, d *Device, workgroups, spins int) (*Dispatch, *Buffer) {
	t.Helper()
	b, err := d.NewBuffer(8)
	require.NoError(t, err)
	t.Cleanup(b.Release)
	dispatch, err := d.Prepare(Kernel{
		Name: "tick", Grid: Grid{workgroups, 1, 1}, Bindings: []Binding{{b.Whole(), true}},
		Source: fmt.Sprintf(`
			@group(0) @binding(0) var<storage, read_write> words: array<u32>;
			@compute @workgroup_size(64)
			fn main(@builtin(global_invocation_id) id: vec3<u32>) {
				var x = id.x;
				for (var i = 0u; i < %du; i++) { x = (x ^ (x >> 7u)) * 1664525u + i; }
				if x == 0xfffffff1u { words[1] = x; }
				if id.x == 0u { words[0] += 1u; }
			}`, spins),
	})
	require.NoError(t, err)
	t.Cleanup(dispatch.Release)
	return dispatch, b
}

func ticks(t *testing.T, b *Buffer) int {
	t.Helper()
	word := make([]byte, 4)
	assert.NoError(t, b.Read(t.Context(), 0, word))
	return int(binary.LittleEndian.Uint32(word))
}

// The binding's own read-back crashes within a few hundred of these under GOGC=1.
func TestManyReads(t *testing.T) {
	d := open(t)
	dispatch, b := ticker(t, d, 1, 0)
	for i := range 2000 {
		_, err := d.Submit(t.Context(), []*Dispatch{dispatch})
		require.NoError(t, err)
		require.Equal(t, i+1, ticks(t, b))
	}
}

func TestOpensRepeatedlyWithTheLimitsItReports(t *testing.T) {
	for range 20 {
		d := open(t)
		i := slices.IndexFunc(d.adapters.adapters, func(a binding.Adapter) bool { return a.Identity().Name == d.Info().Name })
		assert.Equal(t, wanted(d.adapters.adapters[i].Limits()), d.Limits())
		d.Close()
	}
}

// wgpu's own wait gives up after five seconds. The work grows until one
// wait has really lasted longer.
func TestWaitsLongerThanFiveSeconds(t *testing.T) {
	d := open(t)
	dispatch, b := ticker(t, d, 64, 20_000)
	done := 0
	for n, waited := 1, time.Duration(0); waited < 5500*time.Millisecond; {
		// Only a software driver is safe with one long submission, and it
		// alone makes a submission wait for the one before.
		parts := 1
		if d.Info().Kind != Software {
			parts = maxInFlight
		}
		for range parts {
			_, err := d.Submit(t.Context(), slices.Repeat([]*Dispatch{dispatch}, n))
			require.NoError(t, err)
			done += n
		}
		start := time.Now()
		require.Equal(t, done, ticks(t, b))
		waited = time.Since(start)
		n = 1 + int(float64(n)*min(32, 7.5/waited.Seconds()))
	}
}

func TestCancelAndCloseWithWorkInFlight(t *testing.T) {
	d := open(t)
	dispatch, b := ticker(t, d, 64, 20_000)
	fence, err := d.Submit(t.Context(), slices.Repeat([]*Dispatch{dispatch}, 20))
	require.NoError(t, err)
	assert.Positive(t, fence)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = d.Submit(ctx, []*Dispatch{dispatch})
	assert.ErrorIs(t, err, context.Canceled)

	d.Close()
	assert.ErrorIs(t, b.Write(0, make([]byte, 4)), errClosed)
}

func TestIdleCountsAPause(t *testing.T) {
	d := open(t)
	dispatch, b := ticker(t, d, 1, 0)
	before := d.Idle()
	time.Sleep(20 * time.Millisecond)
	_, err := d.Submit(t.Context(), []*Dispatch{dispatch})
	require.NoError(t, err)
	require.Equal(t, 1, ticks(t, b))
	assert.GreaterOrEqual(t, d.Idle()-before, 20*time.Millisecond)
}

// The two clocks need not agree closely, but the device's interval lies within the host's.
func TestTimeRunsTheWorkOnce(t *testing.T) {
	d := open(t)
	dispatch, b := ticker(t, d, 64, 2000)
	start := time.Now()
	elapsed, err := d.Time(t.Context(), []*Dispatch{dispatch, dispatch})
	require.NoError(t, err)
	assert.Positive(t, elapsed)
	assert.LessOrEqual(t, elapsed, time.Since(start))
	assert.Equal(t, 2, ticks(t, b))
}

func TestOneBadShaderAmongManyIsNamed(t *testing.T) {
	d, shaders := open(t), make([]Shader, 40)
	for i := range shaders {
		shaders[i] = Shader{Name: "good", Source: fmt.Sprintf("@compute @workgroup_size(%d) fn main() {}", 1+i/2)}
	}
	require.NoError(t, d.Compile(t.Context(), shaders[:20]...))
	assert.Len(t, d.pipelines, 10)
	shaders[30] = Shader{Name: "bad", Source: "@compute @workgroup_size(1) fn main() { let x = undefined_name; }"}
	assert.Regexp(t, "^bad: .*undefined_name", d.Compile(t.Context(), shaders...))
}

func TestTransfersLargerThanOneCopy(t *testing.T) {
	d := open(t)
	data := bytes.Repeat([]byte("twelve bytes"), transferBytes/10)
	b, err := d.NewBuffer(len(data) + 8)
	require.NoError(t, err)
	assert.Equal(t, len(data)+8, d.Allocated())

	require.NoError(t, b.Write(8, data))
	got := make([]byte, b.Size())
	require.NoError(t, b.Read(t.Context(), 0, got))
	assert.True(t, bytes.Equal(append(make([]byte, 8), data...), got))

	b.Release()
	assert.Zero(t, d.Allocated())
}

func TestErrorsReachTheirOwnCaller(t *testing.T) {
	d := open(t)
	dispatch, b := ticker(t, d, 1, 0)
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			for range 100 {
				_, err := d.Submit(t.Context(), []*Dispatch{dispatch})
				assert.NoError(t, err)
			}
		})
		wg.Go(func() {
			for range 100 {
				_, err := d.Prepare(Kernel{Name: "bad", Source: "not wgsl", Grid: Grid{1, 1, 1}})
				if assert.Error(t, err) {
					assert.NotContains(t, err.Error(), "\n")
				}
			}
		})
	}
	wg.Wait()
	assert.Equal(t, 200, ticks(t, b))
}

func TestMisuseIsAnErrorNotAnAbort(t *testing.T) {
	d := open(t)
	dispatch, b := ticker(t, d, 1, 0)
	_, err := d.NewBuffer(d.Limits().BindingBytes + 4)
	assert.Error(t, err)
	assert.ErrorContains(t, b.Write(4, make([]byte, 8)), "not whole words")
	_, err = d.Prepare(Kernel{Grid: Grid{MaxGridAxis + 1, 1, 1}})
	assert.ErrorContains(t, err, "grid")

	b.Release()
	assert.ErrorContains(t, b.Read(t.Context(), 0, make([]byte, 4)), "released")
	dispatch.Release()
	_, err = d.Submit(t.Context(), []*Dispatch{dispatch})
	assert.ErrorContains(t, err, "released")
}

func TestChoose(t *testing.T) {
	software := Info{Name: "llvmpipe", Kind: Software}
	server := []Info{{Name: "NVIDIA A100", Kind: Discrete}, {Name: "Intel UHD", Kind: Integrated}, software}
	for _, tc := range []struct {
		name, selector string
		unreachable    error
		infos          []Info
		want           int
		err            string
	}{
		{name: "the best by default", infos: server},
		{name: "by number", selector: "1", infos: server, want: 1},
		{name: "by name", selector: "intel", infos: server, want: 1},
		{name: "cpu", selector: "cpu", infos: server, want: 2},
		{name: "no such number", selector: "3", infos: server, err: "0: NVIDIA A100"},
		{name: "no GPU in the machine", infos: []Info{software}},
		{name: "a GPU demanded", selector: "gpu", infos: []Info{software}, err: "no device matches"},
		{name: "a GPU out of reach", unreachable: errors.New("no loader"), infos: []Info{software}, err: "no loader"},
		{name: "cpu despite it", selector: "cpu", unreachable: errors.New("no loader"), infos: []Info{software}},
		{name: "no driver", err: "no Vulkan driver"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, err := choose(tc.infos, tc.selector, tc.unreachable)
			if tc.err != "" {
				assert.ErrorContains(t, err, tc.err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, tc.want, got)
		})
	}
}
