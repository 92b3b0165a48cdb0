{{- /* The launch that gives each row to a team of invocations. */ -}}
const ROWS = {{.Rows}}u;
const TEAM = {{.Team}}u; // invocations to a row; they take its quads in turn
const STRIDE = TEAM * 4u;

// Invocations past the last row go through the motions, for the barriers' sake.
@compute @workgroup_size({{.Size}})
{{- if .Subgroups}}
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>, @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32, @builtin(subgroup_invocation_id) lane: u32,
) {
    lanes = size;
    let local = subgroup * size + lane;
{{- else}}
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32) {
{{- end}}
    let row = (flat(workgroup) * {{.Size}}u + local) / TEAM;
    compute_row(row, local % TEAM * 4u, local);
}
{{if gt .Team 1}}
var<workgroup> offered: array<vec2<f32>, {{.Size}}>;
{{- if .Subgroups}}
var<private> lanes: u32;
{{- end}}

// swap is the x of the invocation whose number differs from this one's by one bit.
fn swap(x: vec2<f32>, local: u32, bit: u32) -> vec2<f32> {
{{- if .Subgroups}}
    if bit < lanes {
        return subgroupShuffleXor(x, bit);
    }
{{- end}}
    offered[local] = x;
    workgroupBarrier();
    let taken = offered[local ^ bit];
    workgroupBarrier();
    return taken;
}
{{end}}
// team_sum adds up every column that the team holds, in a fixed tree, and gives
// each member the total in all four lanes.
fn team_sum(x: Dual, local: u32) -> Dual {
    var total = vec2(dot(x.value, Quad(1.0)), dot(x.tangent, Quad(1.0)));
{{- if gt .Team 1}}
    for (var bit = TEAM / 2u; bit > 0u; bit /= 2u) {
        total += swap(total, local, bit);
    }
{{- end}}
    return Dual(Quad(total.x), Quad(total.y));
}

// team_max is the largest of the team's columns.
fn team_max(x: Quad, local: u32) -> f32 {
    var most = max(max(x.x, x.y), max(x.z, x.w));
{{- if gt .Team 1}}
    for (var bit = TEAM / 2u; bit > 0u; bit /= 2u) {
        most = max(most, swap(vec2(most), local, bit).x);
    }
{{- end}}
    return most;
}
