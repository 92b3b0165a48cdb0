package settings

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestChecks(t *testing.T) {
	assert.NoError(t, InRange("batch", 1, 1, 8))
	assert.NoError(t, InRange("batch", 8, 1, 8))
	assert.NoError(t, OneOf("solver", "heun", "euler", "heun"))
	for want, err := range map[string]error{
		"batch is 0; it must be from 1 to 8":             InRange("batch", 0, 1, 8),
		"batch is 9; it must be from 1 to 8":             InRange("batch", 9, 1, 8),
		"rate is NaN; it must be from 0 to 1":            InRange("rate", math.NaN(), 0, 1),
		`solver is "rk4"; it must be one of euler, heun`: OneOf("solver", "rk4", "euler", "heun"),
	} {
		assert.EqualError(t, err, want)
		assert.ErrorAs(t, err, new(*Error))
	}
}

func TestSame(t *testing.T) {
	type solver struct {
		Steps int `json:"steps"`
	}
	type job struct {
		Seed    uint64 `json:"seed"`
		Solver  solver `json:"solver"`
		Guide   string `json:"guide,omitempty"`
		Classes []int  `json:"classes,omitempty"`
		Threads int    `json:"-"`
	}
	for _, tc := range []struct {
		name           string
		stored, wanted job
		want           string
	}{
		{"a field that is not stored", job{Threads: 1}, job{Threads: 2}, ""},
		{"a nested field", job{Solver: solver{8}}, job{Solver: solver{9}}, "solver.steps was 8 and is now 9"},
		{"integers that are one float64", job{Seed: 1 << 53}, job{Seed: 1<<53 + 1}, "seed was 9007199254740992 and is now 9007199254740993"},
		{"one added and one removed", job{Guide: "g"}, job{Classes: []int{1, 2}}, `classes was unset and is now [1,2]; guide was "g" and is now unset`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			err := Same("runs/a", tc.stored, tc.wanted)
			if tc.want == "" {
				assert.NoError(t, err)
				return
			}
			assert.EqualError(t, err, "runs/a was made with other settings ("+tc.want+"); restore them, or use another folder")
		})
	}
	assert.ErrorContains(t, Same("runs/a", 1, math.NaN()), "NaN")
}
