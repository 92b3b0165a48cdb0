// sum_columns: sums the middle axis of x[OUTER,LENGTH,COLS], or of x·y, in
// PARTS runs of CHUNK terms. The result is [OUTER·PARTS,COLS].
//
// Numerics: each sum is sequential, so reruns match bit for bit.

const LENGTH = {{.Length}}u;
const CHUNK = {{.Chunk}}u;
const PARTS = {{div .Length .Chunk}}u;

{{template "quads.wgsl" .Quads}}
fn compute_quad(row: u32, col: u32) {
    let base = row / PARTS * LENGTH;
    let first = row % PARTS * CHUNK;
    var sum = Quad();
    for (var i = base + first; i < base + min(first + CHUNK, LENGTH); i++) {
        sum += load_x(i, col){{if .Product}} * load_y(i, col){{end}};
    }
    finish(row, col, sum);
}
