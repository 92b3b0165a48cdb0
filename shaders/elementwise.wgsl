// elementwise: a tail with nothing in front of it.

{{template "quads.wgsl" .Quads}}
fn compute_quad(row: u32, col: u32) {
    finish(row, col, Quad());
}
