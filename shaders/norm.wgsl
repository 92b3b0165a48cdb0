// norm: normalises each row of x, over duals, in one of two ways:
//
//   centred  y = (x − mean x)/√(variance x + EPSILON)
//   unit     y = x/(EPSILON + √mean x²)
//
// The first DUAL_ROWS rows have a tangent dx, and store dy as well.
//
// Both Jacobians are symmetric, so with the upstream gradient as dx, dy is the
// gradient. Then dy is the result, and y is dropped.
//
// Numerics: two passes, so that a large mean does not cancel the variance.

const COLS = {{.Cols}}u;
const DUAL_ROWS = {{.DualRows}}u;
const EPSILON = {{float .Epsilon}};

{{template "rows.wgsl" .Teams}}
fn input(row: u32, col: u32) -> Dual {
    var x = constant(load_x(row, col));
{{- if .DualRows}}
    if row < DUAL_ROWS {
        x.tangent = load_dx(row, col);
    }
{{- end}}
    return x;
}

fn compute_row(row: u32, start: u32, local: u32) {
{{- if .Centred}}
    var sum = Dual();
    for (var col = start; col < COLS; col += STRIDE) {
        sum = plus(sum, input(row, col));
    }
    let mean = scaled(team_sum(sum, local), 1.0 / f32(COLS));
{{- else}}
    let mean = Dual();
{{- end}}

    var squares = Dual();
    for (var col = start; col < COLS; col += STRIDE) {
        let centred = masked(minus(input(row, col), mean), inside(col, COLS));
        squares = plus(squares, times(centred, centred));
    }
    let spread = scaled(team_sum(squares, local), 1.0 / f32(COLS));
    let gain = {{if .Centred}}inverse_root(shifted(spread, EPSILON)){{else}}reciprocal(shifted(root(spread), EPSILON)){{end}};

    for (var col = start; col < COLS && row < ROWS; col += STRIDE) {
        let y = times(minus(input(row, col), mean), gain);
{{- if .Gradient}}
        finish(row, col, y.tangent);
{{- else}}
        finish(row, col, y.value);
    {{- if .DualRows}}
        if row < DUAL_ROWS {
            store_dy(row, col, y.tangent);
        }
    {{- end}}
{{- end}}
    }
}
