// sum_rows: sums each row of x[·,LENGTH], or of x·y, in PARTS runs of CHUNK
// terms. The result is [ROWS,1], a row for each run.
//
// Numerics: the order depends only on LENGTH, CHUNK and TEAM.

const LENGTH = {{.Length}}u;
const CHUNK = {{.Chunk}}u; // a multiple of 4
const PARTS = {{div .Length .Chunk}}u;

{{template "rows.wgsl" .Teams}}
fn compute_row(row: u32, start: u32, local: u32) {
    let first = row % PARTS * CHUNK;
    var sum = Quad();
    for (var col = first + start; col < min(first + CHUNK, LENGTH); col += STRIDE) {
        sum += load_x(row / PARTS, col){{if .Product}} * load_y(row / PARTS, col){{end}};
    }
    let total = team_sum(constant(sum), local).value;
    if row < ROWS && start == 0u {
        finish(row, 0u, total);
    }
}
