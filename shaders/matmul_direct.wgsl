// matmul_direct: the matrix product for software drivers.
//
// Such a driver runs 8 invocations as one SIMD vector. Barriers are slow, and
// so is a load whose address differs between invocations. So there is no
// workgroup memory: a workgroup is one vector, whose invocations all work on the
// same TILE_M rows, which makes each load of a a scalar broadcast. They share
// out the columns, and each load of b serves all the rows.

{{template "matmul.wgsl" .}}
const LANES = 8u;
const BLOCKS_N = {{.BlocksN}}u; // for each invocation

fn add_product(c: Block, a: Block, b: Block) -> Block {
    return add_outer(add_outer(add_outer(add_outer(c, a[0], b[0]), a[1], b[1]), a[2], b[2]), a[3], b[3]);
}

@compute @workgroup_size(8)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = tile_of(workgroup);
    let col = tile.col + local * BLOCKS_N * 4u;
{{range $i := .BlocksM}}{{range $j := $.BlocksN}}
    var c{{$i}}_{{$j}} = Block();
{{- end}}{{end}}

    for (var k = tile.first; k < tile.last; k += 4u) {
{{- range .BlocksN}}
        let b{{.}} = block_b(col + {{mul . 4}}u, k);
{{- end}}
{{- range $i := .BlocksM}}
        let a{{$i}} = block_a(tile.row + {{mul $i 4}}u, k);
    {{- range $j := $.BlocksN}}
        c{{$i}}_{{$j}} = add_product(c{{$i}}_{{$j}}, a{{$i}}, b{{$j}});
    {{- end}}
{{- end}}
    }

    // One copy of the tail, in a loop: unrolled, it takes seconds to compile.
    var sums = array<Quad, {{mul .TileM .BlocksN}}>(
{{- range $i := .BlocksM}}{{range $r := 4}}
        {{range $j := $.BlocksN}}c{{$i}}_{{$j}}[{{$r}}], {{end}}
{{- end}}{{end}}
    );
    for (var i = 0u; i < min(TILE_M, M - tile.row) * BLOCKS_N; i++) {
        finish_quad(tile, tile.row + i / BLOCKS_N, col + i % BLOCKS_N * 4u, sums[i]);
    }
}
