// The nonlinear functions, each written once over duals.

fn exponential(x: Dual) -> Dual {
    let e = exp(x.value);
    return chain(x, e, e);
}

fn logarithm(x: Dual) -> Dual { return chain(x, log(x.value), 1.0 / x.value); }

fn reciprocal(x: Dual) -> Dual {
    let r = 1.0 / x.value;
    return chain(x, r, -r * r);
}

// power is xᵖ for x > 0.
fn power(x: Dual, p: f32) -> Dual {
    let y = pow(x.value, Quad(p));
    return chain(x, y, p * y / x.value);
}

// The slope at zero is taken as zero, so that a norm of zeros has a derivative.
fn root(x: Dual) -> Dual {
    let r = sqrt(x.value);
    return chain(x, r, select(Quad(), 0.5 / r, r > Quad()));
}

fn inverse_root(x: Dual) -> Dual {
    let r = inverseSqrt(x.value);
    return chain(x, r, -0.5 * r * r * r);
}

// clamp may turn a NaN into a bound, which would hide a fault from every check
// downstream. Compilers fold x != x, so NaN is known by its bits.
fn clamped(x: Dual, low: f32, high: f32) -> Dual {
    let free = (x.value >= Quad(low)) & (x.value <= Quad(high));
    let nan = (bitcast<vec4<u32>>(x.value) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
    return Dual(select(clamp(x.value, Quad(low), Quad(high)), x.value, nan), select(Quad(), x.tangent, free));
}

// wrapped brings an angle into [−π, π], outside which WGSL promises little for
// sin and cos. 2π is split so that the first product is exact.
fn wrapped(angle: Quad) -> Quad {
    let turns = round(angle * 0.15915494309);
    return (angle - turns * 6.28125) - turns * 0.0019353071796;
}

fn sine(x: Dual) -> Dual {
    let angle = wrapped(x.value);
    return chain(x, sin(angle), cos(angle));
}

fn cosine(x: Dual) -> Dual {
    let angle = wrapped(x.value);
    return chain(x, cos(angle), -sin(angle));
}

// The bound keeps exp finite.
fn sigmoid(x: Dual) -> Dual {
    let s = 1.0 / (1.0 + exp(min(-x.value, Quad(80.0))));
    return chain(x, s, s * (1.0 - s));
}

fn silu(x: Dual) -> Dual { return times(x, sigmoid(x)); }

// gelu is x/2·(1 + tanh a) with a = √(2/π)·(x + 0.044715·x³). It is computed as
// x·sigmoid(2a), because tanh overflows on some GPUs.
fn gelu(x: Dual) -> Dual {
    let cubic = times(x, shifted(scaled(times(x, x), 0.044715), 1.0));
    return times(x, sigmoid(scaled(cubic, 1.5957691216)));
}
