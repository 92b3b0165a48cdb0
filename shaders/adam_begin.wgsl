// adam_begin: the decisions of one optimiser step, made once, by one invocation.
//
// It reads the loss and the squared norm of the gradient, and advances
// counts = (steps applied, steps skipped, steps skipped in a row, 0). Its result
// is the verdict that adam reads: (1 to apply or 0 to skip, the gradient's
// factor, and the bias corrections of the two moments). It stores the gradient's
// true length as norm.
//
// A loss scale is halved when the gradient overflows though the loss does not, and
// doubled after every PATIENCE steps that are applied.

const PATIENCE = 1000u;
const MAX_NORM = {{float .MaxNorm}}; // 0 for no clipping
const LOG_BETAS = vec2({{float .LogBeta1}}, {{float .LogBeta2}});

// Compilers fold x != x to false, so look at the exponent.
fn is_finite(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7f800000u) != 0x7f800000u;
}

// one_minus_exp is 1 − eˣ for x ≤ 0. The series avoids cancellation near zero.
fn one_minus_exp(x: vec2<f32>) -> vec2<f32> {
    let series = -x * (1.0 + x / 2.0 * (1.0 + x / 3.0 * (1.0 + x / 4.0 * (1.0 + x / 5.0))));
    return select(1.0 - exp(x), series, x > vec2(-0.1));
}

@compute @workgroup_size(1)
fn main() {
    let squared_norm = load_squared_norm(0u, 0u).x;
    let counts = load_counts(0u, 0u);
    let scale = {{if .Scaled}}load_scale(0u, 0u).x{{else}}1.0{{end}};
    let norm = sqrt(squared_norm) / scale;
    store_norm(0u, 0u, Quad(norm));

    let loss_finite = is_finite(load_loss(0u, 0u).x);
    let applies = loss_finite & is_finite(squared_norm);
    let applied = counts.x + 1u;
    store_counts(0u, 0u, select(counts + vec4(0u, 1u, 1u, 0u), vec4(applied, counts.y, 0u, 0u), applies));
{{- if .Scaled}}
    let lowered = select(scale, max(scale / 2.0, 1.0), loss_finite);
    let raised = select(scale, min(scale * 2.0, 0x1p48f), applied % PATIENCE == 0u);
    store_scale(0u, 0u, Quad(select(lowered, raised, applies)));
{{- end}}

    var factor = 1.0 / scale;
    if MAX_NORM > 0.0 {
        factor *= min(1.0, MAX_NORM / (norm + 1e-6));
    }
    finish(0u, 0u, select(Quad(), Quad(1.0, factor, 1.0 / one_minus_exp(f32(applied) * LOG_BETAS)), applies));
}
