// softmax: y = exp(x − max x)/Σ exp(x − max x) along each row of x.
//
// Numerics: the largest is taken off first, so no exponential overflows.

const COLS = {{.Cols}}u;
const LOWEST = -3.0e38;

{{template "rows.wgsl" .Teams}}
fn weight(row: u32, col: u32, largest: f32) -> Quad {
    return select(Quad(), exp(load_x(row, col) - largest), inside(col, COLS));
}

fn compute_row(row: u32, start: u32, local: u32) {
    var most = Quad(LOWEST);
    for (var col = start; col < COLS; col += STRIDE) {
        most = max(most, select(Quad(LOWEST), load_x(row, col), inside(col, COLS)));
    }
    let largest = team_max(most, local);

    var sum = Quad();
    for (var col = start; col < COLS; col += STRIDE) {
        sum += weight(row, col, largest);
    }
    let share = 1.0 / team_sum(constant(sum), local).value;

    for (var col = start; col < COLS && row < ROWS; col += STRIDE) {
        finish(row, col, weight(row, col, largest) * share);
    }
}
