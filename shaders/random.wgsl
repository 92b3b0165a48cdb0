// random: standard normal numbers that depend only on a key and a position.
//
// Each row of keys is a 64-bit seed and a 64-bit sample index, low words first.
// A quad is one block of Threefry-4×32-20 (Salmon et al. 2011), with
// key = (seed, PURPOSE, 0) and counter = (quad, 0, index). Threefry needs no
// wide multiplication, which WGSL lacks. internal/random is the host's twin.

const PURPOSE = {{.Purpose}}u;

{{template "quads.wgsl" .Quads}}
fn rotated(x: vec2<u32>, by: vec2<u32>) -> vec2<u32> {
    return (x << by) | (x >> (vec2(32u) - by));
}

// mix_words is one round: two add-rotate-xors, then words 1 and 3 change places.
fn mix_words(x: vec4<u32>, by: vec2<u32>) -> vec4<u32> {
    let sum = x.xz + x.yw;
    let odd = rotated(x.yw, by) ^ sum;
    return vec4(sum.x, odd.y, sum.y, odd.x);
}

fn threefry(key: vec4<u32>, counter: vec4<u32>) -> vec4<u32> {
    var window = key; // four neighbours in the cycle of five key words
    var fifth = 0x1bd11bdau ^ key.x ^ key.y ^ key.z ^ key.w;
    var x = counter + window;
{{- range $i, $rounds := .Rotations}}
    {
    {{- range $rounds}}
        x = mix_words(x, vec2({{index . 0}}u, {{index . 1}}u));
    {{- end}}
        let first = window.x;
        window = vec4(window.yzw, fifth);
        fifth = first;
        x += window + vec4(0u, 0u, 0u, {{add $i 1}}u);
    }
{{- end}}
    return x;
}

fn compute_quad(row: u32, col: u32) {
    let key = load_keys(row, 0u);
    let bits = threefry(vec4(key.xy, PURPOSE, 0u), vec4(col / 4u, 0u, key.zw));

    // The top 23 bits give the midpoints of 2²³ cells of (0, 1), all exact in
    // f32. Box–Muller turns each two of those into two normal numbers.
    let u = (Quad(bits >> vec4(9u)) + 0.5) / 8388608.0;
    let radius = sqrt(max(-2.0 * log(u.xz), vec2(0.0)));
    let angle = (u.yw - 0.5) * 6.28318530718;
    finish(row, col, Quad(radius * cos(angle), radius * sin(angle)).xzyw);
}
