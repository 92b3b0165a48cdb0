{{- /* The launch that gives each row to a team of invocations. */ -}}
const ROWS = {{.Rows}}u;
const TEAM = {{.Team}}u; // invocations to a row; they take its quads in turn
const STRIDE = TEAM * 4u;

// Invocations past the last row go through the motions, for the barriers' sake.
@compute @workgroup_size({{.Size}})
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let row = (flat(workgroup) * {{.Size}}u + local) / TEAM;
    compute_row(row, local % TEAM * 4u, local);
}
{{if gt .Team 1}}
var<workgroup> partial: array<vec2<f32>, {{.Size}}>;
{{end}}
// team_sum adds up every column that the team holds, in a fixed tree, and gives
// each member the total in all four lanes.
fn team_sum(x: Dual, local: u32) -> Dual {
    var total = vec2(dot(x.value, Quad(1.0)), dot(x.tangent, Quad(1.0)));
{{- if gt .Team 1}}
    for (var partner = TEAM / 2u; partner > 0u; partner /= 2u) {
        partial[local] = total;
        workgroupBarrier();
        total += partial[local ^ partner];
        workgroupBarrier();
    }
{{- end}}
    return Dual(Quad(total.x), Quad(total.y));
}

// team_max is the largest of the team's columns.
fn team_max(x: Quad, local: u32) -> f32 {
    var most = max(max(x.x, x.y), max(x.z, x.w));
{{- if gt .Team 1}}
    for (var partner = TEAM / 2u; partner > 0u; partner /= 2u) {
        partial[local].x = most;
        workgroupBarrier();
        most = max(most, partial[local ^ partner].x);
        workgroupBarrier();
    }
{{- end}}
    return most;
}
