// embedding: result[row] = table[ids[row]].
//
// Edges: the host checks that each id is a row of the table.

{{template "quads.wgsl" .Quads}}
fn compute_quad(row: u32, col: u32) {
    finish(row, col, load_table(u32(load_ids(row, 0u).x), col));
}
