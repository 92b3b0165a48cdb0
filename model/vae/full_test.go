//go:build full

package vae_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/remeanflow/remeanflow/model/fixture"
	"github.com/remeanflow/remeanflow/model/vae"
)

func TestFullSize(t *testing.T) {
	v, err := vae.Import(fixture.FullSize(t, "sd-vae-ft-mse"))
	require.NoError(t, err)
	c := fixture.Open(t, "full/sd-vae-ft-mse.safetensors").NewTrial()
	w := v.Frozen(c.Graph)
	c.ExpectImages("moments", v.Encode(w, c.In("x")))
	c.ExpectImages("out", v.Decode(w, c.In("z")))
	c.Run()
}
