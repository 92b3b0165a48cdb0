// adam: one optimiser step over a pack of parameters, in a single pass over
// memory: unscale and clip, both moments, decoupled weight decay, the update
// and the weights' moving average (Kingma and Ba 2015; Loshchilov and Hutter 2019).
//
// verdict comes from adam_begin. rates is (learning rate, 1 − the average's decay).

const ONE_MINUS_BETA1 = {{float .OneMinusBeta1}};
const ONE_MINUS_BETA2 = {{float .OneMinusBeta2}};
const EPSILON = {{float .Epsilon}};
const WEIGHT_DECAY = {{float .WeightDecay}};

{{template "quads.wgsl" .Quads}}
fn toward(x: Quad, goal: Quad, share: f32) -> Quad { return x + share * (goal - x); }

fn compute_quad(row: u32, col: u32) {
    let verdict = load_verdict(0u, 0u);
    let rates = load_rates(0u, 0u);
    if verdict.x == 0.0 {
        return;
    }
    let g = load_gradient(row, col) * verdict.y;
    let first = toward(load_first(row, col), g, ONE_MINUS_BETA1);
    let second = toward(load_second(row, col), g * g, ONE_MINUS_BETA2);
    var w = load_weights(row, col);
    w -= rates.x * (first * verdict.z / (sqrt(second * verdict.w) + EPSILON) + WEIGHT_DECAY * w);

    store_first(row, col, first);
    store_second(row, col, second);
    store_weights(row, col, w);
    store_average(row, col, toward(load_average(row, col), w, rates.y));
}
