// row_max: the largest number in each row of x[ROWS,LENGTH]. The result is [ROWS,1].

const LENGTH = {{.Length}}u;

{{template "quads.wgsl" .Quads}}
fn compute_quad(row: u32, unused: u32) {
    var largest = load_x(row, 0u).xxxx;
    for (var col = 0u; col < LENGTH; col += 4u) {
        largest = select(largest, max(largest, load_x(row, col)), inside(col, LENGTH));
    }
    let pair = max(largest.xy, largest.zw);
    finish(row, 0u, Quad(max(pair.x, pair.y)));
}
