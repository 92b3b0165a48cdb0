// poisoned is a NaN where the size of x's bits reaches a limit, and otherwise kept. An
// overflow must not stay infinite, since a clamp or a sigmoid would make it look sound.
fn poisoned(kept: vec4<u32>, x: Quad, limit: u32) -> Quad {
    let bits = bitcast<vec4<u32>>(x);
    return bitcast<Quad>(select(kept, bits | vec4(0x7fc00000u), (bits & vec4(0x7fffffffu)) >= vec4(limit)));
}

// narrowed is the nearest f16, or a NaN from 65,520 up. A driver's own conversion may
// round toward zero, which shrinks every value and turns an overflow into 65,504.
fn narrowed(x: Quad) -> vec4<f16> {
    return vec4<f16>(poisoned((bitcast<vec4<u32>>(x) + 0x1000u) & vec4(0xffffe000u), x, 0x477ff000u));
}
