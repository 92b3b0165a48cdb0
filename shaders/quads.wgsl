{{- /* The launch that gives each invocation one quad of a [ROWS,COLS] result. */ -}}
const ROWS = {{.Rows}}u;
const COLS = {{.Cols}}u;
const QUADS = {{div .Cols 4}}u; // in one row

// Neighbouring invocations take neighbouring quads, so accesses coalesce.
@compute @workgroup_size({{.Size}})
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let quad = flat(workgroup) * {{.Size}}u + local;
    if quad < ROWS * QUADS {
        compute_quad(quad / QUADS, quad % QUADS * 4u);
    }
}
