// matmul_direct: the matrix product for software drivers.
//
// Such a driver runs 8 invocations as one SIMD vector. Barriers are slow, and
// so is a load whose address differs between invocations. So there is no
// workgroup memory: a workgroup is one vector, whose invocations all work on the
// same TILE_M rows, which makes each load of a a scalar broadcast. They share
// out the columns, and each load of b serves all the rows. A result too narrow
// to keep eight invocations busy gets a tall tile, with the roles exchanged.

{{template "matmul_scalar.wgsl" .}}
const ROWS = {{mul .BlocksM 4}}u; // for each invocation
const COLS = {{mul .BlocksN 4}}u;

fn add_product(c: Sums, a: Block, b: Block) -> Sums {
    return add_outer(add_outer(add_outer(add_outer(c, a[0], b[0]), a[1], b[1]), a[2], b[2]), a[3], b[3]);
}

fn moved_up(c: Results, below: Results) -> Results { return Results(c[1], c[2], c[3], below[0]); }

@compute @workgroup_size(8)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = tile_of(workgroup);
    let top = tile.row{{if .Tall}} + local * ROWS{{end}};
    let col = tile.col{{if not .Tall}} + local * COLS{{end}};
{{range $i := .BlocksM}}{{range $j := $.BlocksN}}
    var c{{$i}}_{{$j}} = Sums();
{{- end}}{{end}}

    for (var k = tile.first; k < tile.last; k += 4u) {
{{- range .BlocksN}}
        let b{{.}} = block_b(tile, col + {{mul . 4}}u, k);
{{- end}}
{{- range $i := .BlocksM}}
        let a{{$i}} = block_a(tile, top + {{mul $i 4}}u, k);
    {{- range $j := $.BlocksN}}
        c{{$i}}_{{$j}} = add_product(c{{$i}}_{{$j}}, a{{$i}}, b{{$j}});
    {{- end}}
{{- end}}
{{- if .Half}}
        if run_ends(tile, k + 4u) {
    {{- range $i := .BlocksM}}{{range $j := $.BlocksN}}
            c{{$i}}_{{$j}} = end_run(c{{$i}}_{{$j}});
    {{- end}}{{end}}
        }
{{- end}}
    }
{{range $i := .BlocksM}}{{range $j := $.BlocksN}}
    var r{{$i}}_{{$j}} = results(c{{$i}}_{{$j}});
{{- end}}{{end}}

    // Unrolled over all the rows, the tail takes seconds to compile, and so does
    // an array indexed at run time. Instead the rows move up past one copy.
    for (var row = top; row < min(top + ROWS, M); row++) {
{{- range $j := .BlocksN}}
        finish_quad(tile, row, col + {{mul $j 4}}u, r0_{{$j}}[0]);
    {{- range $i := $.BlocksM}}
        r{{$i}}_{{$j}} = moved_up(r{{$i}}_{{$j}}, {{if lt (add $i 1) $.BlocksM}}r{{add $i 1}}_{{$j}}{{else}}Results(){{end}});
    {{- end}}
{{- end}}
    }
}
