{{- /* What the attention kernels share. */ -}}
// Each operand is [HEADS·LENGTH,WIDTH], where HEADS counts over the whole batch.
// An invocation keeps one token's vectors in registers and streams past the
// other tokens, so only one score exists at a time. The streamed address is the
// same for a whole workgroup, which makes each load a broadcast from cache;
// there is no workgroup memory and no barrier.
//
// Edges:    any LENGTH, and any WIDTH up to 128.
// Numerics: sums in f32, in the order of the tokens.

const LENGTH = {{.Length}}u;
const HEADS = {{mul .Images .PerImage}}u;
const HEADS_PER_IMAGE = {{.PerImage}}u;
const SCALE = {{float .Scale}}; // 1/√WIDTH
const GROUPS = {{div .Length .Size}}u; // workgroups to a head

// It is not an array, which naga 0.19 cannot return from a function in HLSL.
struct Vector {
{{- range .Quads}}
    q{{.}}: Quad,
{{- end}}
}

fn inner(a: Vector, b: Vector) -> f32 {
    var sum = Quad();
{{- range .Quads}}
    sum = fma(a.q{{.}}, b.q{{.}}, sum);
{{- end}}
    return dot(sum, Quad(1.0));
}

fn add_scaled(a: Vector, c: f32, b: Vector) -> Vector {
    return Vector({{range .Quads}}fma(Quad(c), b.q{{.}}, a.q{{.}}), {{end}});
}

fn rescaled(a: Vector, c: f32) -> Vector {
    return Vector({{range .Quads}}c * a.q{{.}}, {{end}});
}
{{range $name := .Operands}}
fn vector_{{$name}}(head: u32, token: u32) -> Vector {
    let row = head * LENGTH + token;
    return Vector({{range $.Quads}}load_{{$name}}(row, {{mul . 4}}u), {{end}});
}
{{end}}
@compute @workgroup_size({{.Size}})
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let head = flat(workgroup) / GROUPS;
    let token = flat(workgroup) % GROUPS * {{.Size}}u + local;
    let wanted = head < HEADS && token < LENGTH;
    let result = compute_token(head, token, wanted);
    if wanted { // the result is laid out [image, token, head]
        let row = (head / HEADS_PER_IMAGE * LENGTH + token) * HEADS_PER_IMAGE + head % HEADS_PER_IMAGE;
{{- range .Quads}}
        finish(row, {{mul . 4}}u, result.q{{.}});
{{- end}}
    }
}
