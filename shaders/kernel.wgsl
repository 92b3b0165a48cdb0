{{- /* What comes before the entry point of every kernel. */ -}}
{{if .Half}}enable f16;
{{if .Cooperative}}enable wgpu_cooperative_matrix;
{{end}}
{{end -}}
alias Quad = vec4<f32>; // four neighbouring columns of one row

// flat numbers the workgroups. A launch is folded into two axes because one
// may stop at 65,535, so the last few numbers can be past the end of the work.
fn flat(workgroup: vec3<u32>) -> u32 {
    return workgroup.y * {{.GridX}}u + workgroup.x;
}

// inside tells which of the four columns from col come before cols.
fn inside(col: u32, cols: u32) -> vec4<bool> {
    return vec4(col) + vec4(0u, 1u, 2u, 3u) < vec4(cols);
}
{{if .Half}}
{{template "half.wgsl"}}{{end}}{{range $i, $b := .Buffers}}
@group(0) @binding({{$i}}) var<storage, {{if .Writable}}read_write{{else}}read{{end}}> buffer{{$i}}:
{{- if .Octets}} array<vec4<u32>, {{div .Len 8}}>;
{{- else if .Quads}} array<vec4<{{.Elem}}>, {{div .Len 4}}>;{{else}} array<{{.Elem}}, {{.Len}}>;{{end}}
{{- end}}
{{range .Operands}}
{{if .Buffer.Octets}}{{template "octets.wgsl" .}}{{else}}{{template "operand.wgsl" .}}{{end}}
{{- end}}
{{template "dual.wgsl"}}
{{template "functions.wgsl"}}
// finish is the fused elementwise tail. It takes one quad of the result.
fn finish(row: u32, col: u32, v0: Quad) {
{{- range $i, $step := .Tail.Steps}}
    let v{{add $i 1}} = {{$step}};
{{- end}}
{{- range .Tail.Outputs}}
    store_{{.Operand}}(row, col, {{.Value}});
{{- end}}
}

