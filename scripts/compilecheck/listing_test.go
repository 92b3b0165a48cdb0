//go:build linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each listing has a multiplication before its loop, and an arm of the loop that lies after the exit.
func TestInnerLoops(t *testing.T) {
	for vendor, tc := range map[string]struct {
		printed string
		want    measures
	}{
		"nvidia": {`NAK IR after calc_instr_deps:
block.u 0 L1 [] -> {
      r0..4 = hmma.m16n8k16.f32 r8..12 r12..14 r0..4 // delay=1
} -> [1]
block.u 1 L2 [0, 3] -> {
      r0..4 = hmma.m16n8k16.f32 r8..12 r12..14 r0..4 // delay=1
              bar.sync                               // delay=6
              bra !up0 L4                            // delay=1
} -> [2, 3]
block.u 2 L3 [1] -> {
              exit                                   // delay=1
} -> []
block.u 3 L4 [1] -> {
      r1    = mov r2                                 // delay=1
              bra pT L2                              // delay=1
} -> [1]
Spills to mem: 2
Spills to reg: 1
Num GPRs: 24
SLM size: 8
`, measures{registers: 24, spills: 3, scratch: 8, instructions: 5, multiplications: 1}},
		"amd": {"disasm:\nBB0:\n\tv_wmma_f32 v0 ; 0\nBB1:\n\tv_wmma_f32 v0 ; 0\n\tv_wmma_f32 v4 ; 0\n\ts_cbranch_scc1 BB3 ; 0\n" +
			"BB2:\n\ts_endpgm ; 0\nBB3:\n\ts_branch BB1 ; 0\nSGPRs: 108\nVGPRs: 48\nSpilled SGPRs: 1\nSpilled VGPRs: 4\nScratch size: 16\n",
			measures{registers: 48, spills: 5, scratch: 16, instructions: 4, multiplications: 2}},
	} {
		l := compilers[vendor].read(tc.printed)
		l.findInnerLoop(compilers[vendor].matrix)
		assert.Equal(t, tc.want, l.measures, vendor)
	}
}
