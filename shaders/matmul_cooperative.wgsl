// matmul_cooperative: the GEMM on tensor cores, with f16 operands and f32 sums.
//
// A workgroup owns one tile of c and walks K in slabs of DEPTH terms. Each slab goes
// from global memory to registers, a step ahead so that the latency is hidden, then to
// workgroup memory, and from there into cooperative matrices: fragments of SIDE × SIDE.
// With two stages of workgroup memory, one barrier a slab is enough.
//
// The subgroups form a grid, and the tile's fragments are dealt out to it in turn. So
// when each hands over its fragment (i, j), they make one block of c between them.
//
// Edges:    any M, N and K. Nothing clamps an index, so this does: rows and columns past
//           the end repeat the last and are not stored, and terms past K are zero.
//           Operands are in whole, aligned octets.
// Numerics: each sum takes its terms SIDE at a time in the order of k, so the bits do
//           not depend on the tile or on M. Within a fragment the order is the hardware's.

{{template "matmul.wgsl" .}}
const SIDE = {{.Side}}u;
const DEPTH = {{.Depth}}u;
const STAGES = {{.Stages}}u;
const SUBGROUPS_M = {{.Subgroups.M}}u;
const SUBGROUPS_N = {{.Subgroups.N}}u;
const SUBGROUPS = SUBGROUPS_M * SUBGROUPS_N;
const THREADS = {{.Threads}}u;
const STEP = {{.Step}}u; // rows of a, or columns of b, between an invocation's octets
const BATCH = {{.Batch}}u; // fragments that a subgroup hands to the epilogue at a time

// coopLoad takes its type from the array, so slabs must be of f16 and not of words.
const PACK = {{if .ScalarLoads}}1{{else}}4{{end}}u; // numbers in an element of workgroup memory
alias Terms = vec4<u32>; // an octet
alias Sums = coop_mat{{.Side}}x{{.Side}}<f32, C>;

// A Place is a position in a slab: along the rows of a or the columns of b, and along K.
struct Place {
    outer: u32,
    k: u32,
}

// first_place is that of an invocation's first octet. The others are at the same k, so
// the work of finding a tap or a pixel is shared. Neighbours take neighbouring memory.
// A store is served eight invocations at a time; if those span two lines, the lines are
// four apart, which puts them in different banks.
fn first_place(local: u32, along_k: bool) -> Place {
    let across = select(STEP, DEPTH, along_k) / 8u;
    let nth = local / across;
    let line = (nth & ~7u) | (nth % 8u / 2u) | (nth % 2u * 4u);
    if along_k {
        return Place(line, local % across * 8u);
    }
    return Place(local % across * 8u, line);
}
{{range .Slabs}}{{$name := .Name}}{{with .Patches}}
{{template "patches.wgsl" .}}{{end}}
var<workgroup> slab_{{$name}}: array<{{if $.ScalarLoads}}f16{{else}}vec4<f16>{{end}}, STAGES * {{.Halves}}u / PACK>;

fn slot_{{$name}}(stage: u32, outer: u32, k: u32) -> u32 {
    const PITCH = {{.Pitch}}u / PACK;
    return stage * ({{.Halves}}u / PACK) + {{if .AlongK}}outer * PITCH + k / PACK{{else}}k * PITCH + outer / PACK{{end}};
}

fn fetch_{{$name}}(tile: Tile, start: u32, at: Place, nth: u32) -> Terms {
    let top = tile.sheet % LAYERS * {{.Rows}}u;
    let outer = min(tile.{{if eq .Role "A"}}row{{else}}col{{end}} + at.outer + nth * STEP, {{.LastOuter}}u);
    let k = {{if $.Overruns}}min(start + at.k, {{.LastK}}u){{else}}start + at.k{{end}};
    let terms = load_{{$name}}({{if .AlongK}}top + outer, k{{else}}top + k, outer{{end}});
    return {{if $.Overruns}}select(Terms(), terms, start + at.k < K){{else}}terms{{end}};
}

fn stage_{{$name}}(stage: u32, at: Place, nth: u32, terms: Terms) {
{{- if .Partial}}
    if at.outer + nth * STEP >= {{.Tile}}u {
        return;
    }
{{- end}}
    let i = slot_{{$name}}(stage, at.outer, at.k) + slot_{{$name}}(0u, nth * STEP, 0u);
    let low = bitcast<vec4<f16>>(terms.xy);
    let high = bitcast<vec4<f16>>(terms.zw);
{{- if $.ScalarLoads}}{{range 4}}
    slab_{{$name}}[i + {{.}}u] = low[{{.}}];
    slab_{{$name}}[i + {{add . 4}}u] = high[{{.}}];
{{- end}}{{else}}
    slab_{{$name}}[i] = low;
    slab_{{$name}}[i + 1u] = high;
{{- end}}
}

alias Fragment{{.Role}} = coop_mat{{$.Side}}x{{$.Side}}<f16, {{.Role}}>;

// The fragment is so many fragments on from the slot first.
fn fragment_{{$name}}(first: u32, outer: u32, k: u32) -> Fragment{{.Role}} {
    let i = first + slot_{{$name}}(0u, outer * SIDE, k * SIDE);
    return coopLoad{{if .RowMajor}}T{{end}}<Fragment{{.Role}}>(&slab_{{$name}}[i], {{.Pitch}}u / PACK);
}
{{end}}
// A fragment's elements cannot be read, so the sums reach the epilogue through here, as
// [subgroup row][BATCH][subgroup column][SIDE][SIDE].
var<workgroup> handed: array<{{if .ScalarLoads}}f32{{else}}Quad{{end}}, {{.Handed}}u / PACK>;

fn handed_slot(row: u32, col: u32) -> u32 {
    return ((row / SIDE * BATCH * SUBGROUPS_N + col / SIDE) * SIDE + row % SIDE) * (SIDE / PACK) + col % SIDE / PACK;
}

// finish_round runs the epilogue on the block of c that has been handed over.
fn finish_round(tile: Tile, round: u32, local: u32) {
    const HEIGHT = SUBGROUPS_M * SIDE;
    const WIDTH = BATCH * SUBGROUPS_N * SIDE;
    let top = tile.row + round / (TILE_N / WIDTH) * HEIGHT;
    let left = tile.col + round % (TILE_N / WIDTH) * WIDTH;
    for (var first = 0u; first < HEIGHT * WIDTH / 4u; first += THREADS) {
        let row = (first + local) / (WIDTH / 4u);
        let col = (first + local) % (WIDTH / 4u) * 4u;
        if HEIGHT * WIDTH / 4u % THREADS == 0u || row < HEIGHT {
            let i = handed_slot(row, col);
            finish_quad(tile, top + row, left + col, {{if .ScalarLoads}}Quad({{range 4}}handed[i + {{.}}u], {{end}}){{else}}handed[i]{{end}});
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let tile = tile_of(workgroup);
    // THREADS is for the widest subgroups. If the driver takes narrower ones, those left over
    // repeat the work of others, since WGSL allows no branch on the subgroup around these matrices.
    let m = subgroup / SUBGROUPS_N % SUBGROUPS_M;
    let n = subgroup % SUBGROUPS_N;
{{range $i := .Fragments.M}}{{range $j := $.Fragments.N}}
    var c{{$i}}_{{$j}} = Sums();
{{- end}}{{end}}
{{range .Slabs}}{{$name := .Name}}
    let place_{{$name}} = first_place(local, {{.AlongK}});
    {{- range .Fetches}}
    stage_{{$name}}(0u, place_{{$name}}, {{.}}u, fetch_{{$name}}(tile, tile.first, place_{{$name}}, {{.}}u));
    {{- end}}
{{- end}}

    // The first step stands apart, so that the sums enter the loop as results of multiplications.
    // As zeros, NVK gives them unaligned registers, and then moves them about at every use.
    var stage = 0u;
    {
        let k = tile.first;
{{template "cooperative step" .}}
    }
    for (var k = tile.first + DEPTH; k < tile.last; k += DEPTH) {
{{template "cooperative step" .}}
    }

    // A loop keeps to one copy of the epilogue.
    let first_handed = handed_slot(m * SIDE, n * SIDE);
    for (var round = 0u; round < {{len .Rounds}}u; round++) {
{{- range $round, $first := .Rounds}}
        if round == {{$round}}u {
    {{- range $.Batch}}
            coopStoreT(c{{$first.M}}_{{add $first.N .}}, &handed[first_handed + handed_slot(0u, {{.}}u * SUBGROUPS_N * SIDE)], SIDE / PACK);
    {{- end}}
        }
{{- end}}
        workgroupBarrier();
        finish_round(tile, round, local);
        workgroupBarrier();
    }
}

{{- /* One step multiplies the slab at k, which has been staged, and stages the next. */ -}}
{{define "cooperative step"}}        workgroupBarrier();

        // The last step fetches its own slab again, which is cheaper than a branch.
        let ahead = min(k + DEPTH, (tile.last - 1u) / DEPTH * DEPTH);
{{- range .Slabs}}{{$name := .Name}}{{range .Fetches}}
        let next_{{$name}}{{.}} = fetch_{{$name}}(tile, ahead, place_{{$name}}, {{.}}u);
{{- end}}{{end}}

        let first_a = slot_a(stage, m * SIDE, 0u);
        let first_b = slot_b(stage, n * SIDE, 0u);
{{- range $k := div .Depth .Side}}
        {
    {{- range $.Fragments.N}}
            let b{{.}} = fragment_b(first_b, {{.}}u * SUBGROUPS_N, {{$k}}u);
    {{- end}}
    {{- range $i := $.Fragments.M}}
            let a{{$i}} = fragment_a(first_a, {{$i}}u * SUBGROUPS_M, {{$k}}u);
        {{- range $j := $.Fragments.N}}
            c{{$i}}_{{$j}} = coopMultiplyAdd(a{{$i}}, b{{$j}}, c{{$i}}_{{$j}});
        {{- end}}
    {{- end}}
        }
{{- end}}
{{if eq .Stages 2}}
        stage ^= 1u;
{{- else}}
        workgroupBarrier();
{{- end}}
{{- range .Slabs}}{{$name := .Name}}{{range .Fetches}}
        stage_{{$name}}(stage, place_{{$name}}, {{.}}u, next_{{$name}}{{.}});
{{- end}}{{end}}{{end}}
