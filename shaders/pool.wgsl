// pool: the largest, or the mean, of the pixels in each 3×3 window of x [B,H,W,COLS].
//
// Edges: pixels outside the image do not count. An index below zero wraps around.

{{template "quads.wgsl" .Quads}}
const IN = vec2({{.In.X}}u, {{.In.Y}}u);
const OUT = vec2({{.Out.X}}u, {{.Out.Y}}u);

fn compute_quad(row: u32, col: u32) {
    let top = row / (OUT.x * OUT.y) * IN.y;
    let corner = vec2(row, row / OUT.x) % OUT * {{.Stride}}u - {{.Padding}}u;
    var most = Quad(-3.0e38);
    var sum = Quad();
    var count = 0.0;
    for (var tap = 0u; tap < 9u; tap++) {
        let at = corner + vec2(tap % 3u, tap / 3u);
        if all(at < IN) {
            let x = load_x((top + at.y) * IN.x + at.x, col);
            most = max(most, x);
            sum += x;
            count += 1.0;
        }
    }
    finish(row, col, {{if .Max}}most{{else}}sum / count{{end}});
}
