// A Dual is value + tangent·ε with ε² = 0, so that f(Dual(x, dx)) is
// Dual(f(x), f′(x)·dx). A function written once over duals serves three ends:
//
//   value     f(constant(x)).value   the compiler drops the unused half
//   tangent   f(Dual(x, dx)).tangent
//   gradient  f(Dual(x, gy)).tangent for any f whose Jacobian is symmetric
struct Dual {
    value: Quad,
    tangent: Quad,
}

fn constant(x: Quad) -> Dual { return Dual(x, Quad()); }

fn plus(a: Dual, b: Dual) -> Dual { return Dual(a.value + b.value, a.tangent + b.tangent); }

fn minus(a: Dual, b: Dual) -> Dual { return Dual(a.value - b.value, a.tangent - b.tangent); }

fn times(a: Dual, b: Dual) -> Dual {
    return Dual(a.value * b.value, a.tangent * b.value + a.value * b.tangent);
}

fn shifted(a: Dual, c: f32) -> Dual { return Dual(a.value + c, a.tangent); }

fn scaled(a: Dual, c: f32) -> Dual { return Dual(a.value * c, a.tangent * c); }

// chain is f(x), given f and f′ at x's value.
fn chain(x: Dual, f: Quad, slope: Quad) -> Dual { return Dual(f, slope * x.tangent); }

// masked is a where keep holds, and zero elsewhere.
fn masked(a: Dual, keep: vec4<bool>) -> Dual {
    return Dual(select(Quad(), a.value, keep), select(Quad(), a.tangent, keep));
}
