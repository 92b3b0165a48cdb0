//go:build linux

package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/topo"
)

// An instruction is one of a kernel's machine code.
type instruction struct {
	op     string
	label  string // if something may branch here
	target string // the label that it may branch to
	ends   bool   // the next one does not follow it
}

// measures are the numbers of a compiled kernel.
type measures struct {
	registers int
	// spills counts values that were moved out for lack of registers, and scratch the bytes of
	// memory that an invocation has for those and for arrays.
	spills, scratch int
	// instructions and multiplications are those of the inner loop; see [listing.findInnerLoop].
	instructions, multiplications int
}

// A listing is what a compiler made of a kernel.
type listing struct {
	measures
	code []instruction
	text string
}

// A compiler is one of Mesa's.
type compiler struct {
	debug      map[string]string // the variables that make it print
	read       func(printed string) listing
	matrix     *regexp.Regexp // its instruction for tensor cores
	arithmetic *regexp.Regexp // and those for other multiply-adds
}

var compilers = map[string]compiler{
	"nvidia": {map[string]string{"NAK_DEBUG": "print"}, readNAK, regexp.MustCompile(`^hmma`), regexp.MustCompile(`^(ffma|hfma2)`)},
	"amd": {
		map[string]string{"RADV_DEBUG": "shaders,shaderstats"}, readACO,
		regexp.MustCompile(`^v_wmma`), regexp.MustCompile(`^v_(pk_|dual_)?fma`),
	},
	"apple": {map[string]string{"AGX_MESA_DEBUG": "shaders,shaderdb"}, readAGX, nil, regexp.MustCompile(`^[fh]fma`)},
}

// number is the sum of what a pattern's group matches.
func number(text, pattern string) (sum int) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		n, _ := strconv.Atoi(match[1]) // the patterns take only digits
		sum += n
	}
	return sum
}

var (
	nakBlock       = regexp.MustCompile(`^block\S* \d+ (L\d+)`)
	nakInstruction = regexp.MustCompile(`^ +(@\S+ +)?(?:[^=/]*= )?(\S+)`)
	nakBranch      = regexp.MustCompile(` bra (\S+) (L\d+)`)
)

func readNAK(printed string) listing {
	_, text, _ := strings.CutLast(printed, "NAK IR after calc_instr_deps:")
	text, _, _ = strings.Cut(text, "Encoded shader:")
	l := listing{
		text: text, registers: number(text, `Num GPRs: (\d+)`),
		spills: number(text, `Spills to \w+: (\d+)`), scratch: number(text, `SLM size: (\d+)`),
	}
	for line := range strings.Lines(text) {
		if block := nakBlock.FindStringSubmatch(line); block != nil {
			l.code = append(l.code, instruction{label: block[1]})
		} else if match := nakInstruction.FindStringSubmatch(line); match != nil {
			in := instruction{op: match[2], ends: match[2] == "exit" && match[1] == ""}
			if branch := nakBranch.FindStringSubmatch(line); branch != nil {
				in.target, in.ends = branch[2], branch[1] == "pT" && match[1] == ""
			}
			l.code = append(l.code, in)
		}
	}
	return l
}

func readACO(printed string) listing {
	_, text, _ := strings.CutLast(printed, "disasm:")
	l := listing{
		text: text, registers: number(text, `\nVGPRs: (\d+)`),
		spills: number(text, `Spilled .GPRs: (\d+)`), scratch: number(text, `Scratch size: (\d+)`),
	}
	for line := range strings.Lines(text) {
		switch words := strings.Fields(line); {
		case strings.HasPrefix(line, "BB"):
			l.code = append(l.code, instruction{label: strings.TrimSuffix(words[0], ":")})
		case strings.HasPrefix(line, "\t") && len(words) > 1:
			in := instruction{op: words[0], ends: words[0] == "s_branch" || words[0] == "s_endpgm"}
			if strings.Contains(in.op, "branch") {
				in.target = words[1]
			}
			l.code = append(l.code, in)
		}
	}
	return l
}

var agxInstruction = regexp.MustCompile(`(?m)^ *([0-9a-f]+): [0-9a-f]+ +(\S+) *(.*)\n`)

// readAGX takes the longest of the programs printed, since the others set up uniforms.
func readAGX(printed string) listing {
	_, stats, _ := strings.CutLast(printed, "CS shader:")
	stats, _, _ = strings.Cut(stats, "\n")
	longest := listing{}
	var l listing
	var text strings.Builder
	for _, match := range agxInstruction.FindAllStringSubmatch(printed, -1) {
		address, _ := strconv.ParseInt(match[1], 16, 64) // the pattern takes only digits
		if address == 0 {
			l = listing{}
			text.Reset()
		}
		in := instruction{op: match[2], label: strconv.FormatInt(address, 10), ends: match[2] == "stop"}
		if distance, err := strconv.ParseInt(match[3], 10, 64); err == nil && strings.HasPrefix(in.op, "jmp") {
			in.target = strconv.FormatInt(address+distance, 10)
		}
		text.WriteString(match[0])
		if l.code, l.text = append(l.code, in), text.String(); len(l.code) > len(longest.code) {
			longest = l
		}
	}
	longest.registers = (number(stats, `(\d+) gprs`) + 1) / 2 // it counts halves
	longest.spills, longest.scratch = number(stats, `(\d+):\d+ spills`), number(stats, `(\d+) scratch`)
	return longest
}

// findInnerLoop takes the loop with the most multiplications, and counts those and all its
// instructions, whichever way its branches go. If the compiler has unrolled it, both stay 0.
func (l *listing) findInnerLoop(multiplies *regexp.Regexp) {
	flow := simple.NewDirectedGraph()
	for i, in := range l.code {
		if !in.ends {
			flow.SetEdge(flow.NewEdge(simple.Node(i), simple.Node(i+1)))
		}
		if in.target == "" {
			continue
		}
		if j := slices.IndexFunc(l.code, func(to instruction) bool { return to.label == in.target }); j >= 0 && j != i {
			flow.SetEdge(flow.NewEdge(simple.Node(i), simple.Node(j)))
		}
	}
	for _, loop := range topo.TarjanSCC(flow) {
		if len(loop) == 1 {
			continue
		}
		all, found := 0, 0
		for _, node := range loop {
			if op := l.code[node.ID()].op; op != "" {
				if all++; multiplies.MatchString(op) {
					found++
				}
			}
		}
		if found > l.multiplications {
			l.instructions, l.multiplications = all, found
		}
	}
}
