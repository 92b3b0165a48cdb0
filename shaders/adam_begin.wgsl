// adam_begin: the decisions of one optimiser step, made once, by one invocation.
//
// It reads the loss and the squared norm of the gradient, and advances
// counts = (steps applied, steps skipped, steps skipped in a row, 0). Its result
// is the verdict that adam reads: (1 to apply or 0 to skip, the gradient's
// factor, and the bias corrections of the two moments).

const UNSCALE = {{float .Unscale}};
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
    if !is_finite(squared_norm) || !is_finite(load_loss(0u, 0u).x) {
        store_counts(0u, 0u, counts + vec4(0u, 1u, 1u, 0u));
        finish(0u, 0u, Quad());
        return;
    }
    store_counts(0u, 0u, vec4(counts.x + 1u, counts.y, 0u, 0u));

    var factor = UNSCALE;
    if MAX_NORM > 0.0 {
        factor *= min(1.0, MAX_NORM / (sqrt(squared_norm) * UNSCALE + 1e-6));
    }
    finish(0u, 0u, Quad(1.0, factor, 1.0 / one_minus_exp(f32(counts.x + 1u) * LOG_BETAS)));
}
