// matmul_tiled: the matrix product for GPUs.
//
// A workgroup owns one tile of c and walks K through workgroup memory, 16 deep
// at a time. An invocation keeps SPAN × SPAN blocks of c in registers. At
// SPAN = 2 that is 64 multiply-adds for four 16-byte reads, in about 110
// registers, so that two workgroups of 256 share an A100 multiprocessor and
// hide each other's barriers. The next slab is fetched into registers before
// the arithmetic on this one, which hides the latency of global memory.

{{template "matmul_scalar.wgsl" .}}
const DEPTH = 16u;
const SPAN = {{.Span}}u;
const THREADS = {{.Threads}}u;
const QUADS_M = TILE_M / 4u;
const QUADS_N = TILE_N / 4u;
const THREADS_M = QUADS_M / SPAN;
const THREADS_N = QUADS_N / SPAN; // a multiple of 8

// One slab of each operand, depth-major: a's is first, and b's from SLAB_B.
const SLAB_B = QUADS_M * DEPTH;
var<workgroup> slabs: array<Terms, {{mul (add .TileM .TileN) 4}}>;

// A 16-byte access is served eight invocations at a time, and is free of bank
// conflicts if their quads differ modulo 8 or are the same quad. When an
// operand is contiguous along K, those eight stage two neighbouring quads at
// four depths, which would be a four-way conflict. The XOR spreads them, and
// only permutes the eight neighbours that are read together.
fn slot(k: u32, quad: u32, quads: u32) -> u32 {
    return k * quads + (quad ^ (k / 4u * 2u));
}

// A slab is staged as TILE_M + TILE_N blocks, one to an invocation. place gives
// block i's quad and depth, so that neighbours load neighbouring memory.
fn place(i: u32, quads: u32, along_k: bool) -> vec2<u32> {
    return select(vec2(i % quads, i / quads * 4u), vec2(i / 4u, i % 4u * 4u), along_k);
}

fn fetch(tile: Tile, k: u32, i: u32) -> Block {
    if i < TILE_M {
        let at = place(i, QUADS_M, {{.A.AlongK}});
        return block_a(tile, tile.row + at.x * 4u, k + at.y);
    } else if i < TILE_M + TILE_N {
        let at = place(i - TILE_M, QUADS_N, {{.B.AlongK}});
        return block_b(tile, tile.col + at.x * 4u, k + at.y);
    }
    return Block();
}

fn stage(i: u32, block: Block) {
    if i < TILE_M {
        let at = place(i, QUADS_M, {{.A.AlongK}});
{{- range 4}}
        slabs[slot(at.y + {{.}}u, at.x, QUADS_M)] = block[{{.}}];
{{- end}}
    } else if i < TILE_M + TILE_N {
        let at = place(i - TILE_M, QUADS_N, {{.B.AlongK}});
{{- range 4}}
        slabs[SLAB_B + slot(at.y + {{.}}u, at.x, QUADS_N)] = block[{{.}}];
{{- end}}
    }
}

fn finish_block(tile: Tile, quad_m: u32, quad_n: u32, sums: Sums) {
    let c = results(sums);
{{- range 4}}
    finish_quad(tile, tile.row + quad_m * 4u + {{.}}u, tile.col + quad_n * 4u, c[{{.}}]);
{{- end}}
}

@compute @workgroup_size({{.Threads}})
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = tile_of(workgroup);

    // A warp of 32 covers 4 × 8 blocks, so that each of its reads touches at
    // most 128 bytes. An invocation's own blocks are THREADS_M and THREADS_N apart.
    let m = local / 8u % THREADS_M;
    let n = local / 8u / THREADS_M % (THREADS_N / 8u) * 8u + local % 8u;
{{range $i := .Span}}{{range $j := $.Span}}
    var c{{$i}}{{$j}} = Sums();
{{- end}}{{end}}
{{- range .Fetches}}
    var next{{.}} = fetch(tile, tile.first, local + {{.}}u * THREADS);
{{- end}}

    for (var k = tile.first; k < tile.last; k += DEPTH) {
{{- range .Fetches}}
        stage(local + {{.}}u * THREADS, next{{.}});
{{- end}}
        workgroupBarrier();
        if k + DEPTH < tile.last {
{{- range .Fetches}}
            next{{.}} = fetch(tile, k + DEPTH, local + {{.}}u * THREADS);
{{- end}}
        }
{{- range $d := 16}}
        {
    {{- range $.Span}}
            let a{{.}} = slabs[slot({{$d}}u, m + {{.}}u * THREADS_M, QUADS_M)];
            let b{{.}} = slabs[SLAB_B + slot({{$d}}u, n + {{.}}u * THREADS_N, QUADS_N)];
    {{- end}}
    {{- range $i := $.Span}}{{range $j := $.Span}}
            c{{$i}}{{$j}} = add_outer(c{{$i}}{{$j}}, a{{$i}}, b{{$j}});
    {{- end}}{{end}}
        }
{{- end}}
{{- if .Half}}
        if run_ends(tile, k + DEPTH) {
    {{- range $i := .Span}}{{range $j := $.Span}}
            c{{$i}}{{$j}} = end_run(c{{$i}}{{$j}});
    {{- end}}{{end}}
        }
{{- end}}
        workgroupBarrier();
    }
{{range $i := .Span}}{{range $j := $.Span}}
    finish_block(tile, m + {{$i}}u * THREADS_M, n + {{$j}}u * THREADS_N, c{{$i}}{{$j}});
{{- end}}{{end}}
}
