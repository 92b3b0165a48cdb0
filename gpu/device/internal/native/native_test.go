//go:build wgpunext

package native

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/gpu/device/internal/binding"
)

// open returns a device with a buffer, and a pipeline that writes to one.
func open(t *testing.T) (*device, binding.Buffer, binding.Pipeline) {
	t.Helper()
	adapters, err := Adapters()
	require.NoError(t, err)
	require.NotEmpty(t, adapters)
	for _, a := range adapters {
		t.Cleanup(a.Release)
	}
	d, err := adapters[0].Open(adapters[0].Limits())
	require.NoError(t, err)
	t.Cleanup(d.Release)
	b, err := d.NewBuffer(4)
	require.NoError(t, err)
	t.Cleanup(b.Release)
	p, err := d.Compile(binding.Shader{Writable: []bool{true}, Source: `
		@group(0) @binding(0) var<storage, read_write> word: u32;
		@compute @workgroup_size(1) fn main() { word = 1u; }`})
	require.NoError(t, err)
	t.Cleanup(p.Release)
	return d.(*device), b, p
}

var one = binding.Grid{X: 1, Y: 1, Z: 1}

func TestFaultsAreErrorsAndLeaveTheDeviceUsable(t *testing.T) {
	d, b, p := open(t)
	_, err := d.Bind(p, []binding.Range{{Buffer: b}}, one)
	assert.ErrorContains(t, err, "panicked: a binding is empty")
	_, err = d.Bind(p, []binding.Range{{Buffer: b, Size: 8}}, one)
	assert.ErrorContains(t, err, "Validation")
	assert.ErrorContains(t, d.Submit([]binding.Launch{b}), "not a")

	launch, err := d.Bind(p, []binding.Range{{Buffer: b, Size: 4}}, one)
	require.NoError(t, err)
	defer launch.Release()
	require.NoError(t, d.Submit([]binding.Launch{launch}))
	var completed int64
	for completed == 0 {
		completed, err = d.Poll()
		require.NoError(t, err)
	}
	assert.EqualValues(t, 1, completed, "the submission that failed does not count")
}

func TestALostDeviceIsAnError(t *testing.T) {
	d, b, p := open(t)
	launch, err := d.Bind(p, []binding.Range{{Buffer: b, Size: 4}}, one)
	require.NoError(t, err)
	defer launch.Release()

	d.destroy()
	_, err = d.Poll()
	assert.ErrorIs(t, err, binding.ErrLost)
	assert.ErrorIs(t, d.Submit([]binding.Launch{launch}), binding.ErrLost)
	assert.ErrorIs(t, d.Write(b, 0, make([]byte, 4)), binding.ErrLost)
	_, err = d.NewBuffer(4)
	assert.ErrorIs(t, err, binding.ErrLost)
	_, err = d.Read(binding.Range{Buffer: b, Size: 4})
	assert.ErrorIs(t, err, binding.ErrLost)
}
