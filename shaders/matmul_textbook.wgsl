// matmul_textbook: the usual first GPU kernel, kept as the yardstick of the
// benchmarks. A 64 × 64 tile goes through workgroup memory 16 deep, and each of
// 256 invocations owns 4 × 4 results.
//
// Edges: both operands are row-major f32, 64 divides M and N, and 16 divides K.

{{template "matmul_scalar.wgsl" .}}
var<workgroup> slab_a: array<f32, 1024>; // [64,16]
var<workgroup> slab_b: array<Quad, 256>; // [16,64]

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = tile_of(workgroup);
    let m = local / 16u;
    let n = local % 16u;
    var c = Sums();
    for (var k = tile.first; k < tile.last; k += 16u) {
        let a = load_a(tile.row + local / 4u, k + local % 4u * 4u);
{{- range 4}}
        slab_a[local * 4u + {{.}}u] = a[{{.}}];
{{- end}}
        slab_b[local] = load_b(k + m, tile.col + n * 4u);
        workgroupBarrier();
        for (var d = 0u; d < 16u; d++) {
            let i = m * 64u + d;
            c = add_outer(c, Quad(slab_a[i], slab_a[i + 16u], slab_a[i + 32u], slab_a[i + 48u]), slab_b[d * 16u + n]);
        }
        workgroupBarrier();
    }
{{- range 4}}
    finish_quad(tile, tile.row + m * 4u + {{.}}u, tile.col + n * 4u, c[{{.}}]);
{{- end}}
}
