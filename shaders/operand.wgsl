{{- /*
One operand's accessors, for a col that is a multiple of 4.

Edges: columns past the end of a row load as zero and are not stored. A load
from a row or a quad wholly outside the matrix is safe, since indexes are
clamped, but its value means nothing; a store there is the caller's fault. In a
kernel that is compiled without those clamps, such a load is the caller's fault too,
and only what this file reads past the edges is clamped here.
*/ -}}
{{- $quad := printf "vec4<%s>" .Buffer.Elem}}{{$value := $quad}}{{if .Converted}}{{$value = "Quad"}}{{end}}
{{- $data := printf "buffer%d" .Binding -}}
fn index_{{.Name}}(row: u32, col: u32) -> u32 {
    return {{.Offset}}u
    {{- range .Axes}} + row / {{.Period}}u{{if not .Outermost}} % {{.Size}}u{{end}} * {{.Stride}}u{{end}} + col * {{.Step}}u;
}

fn load_{{.Name}}(row: u32, col: u32) -> {{$value}} {
    let i = index_{{.Name}}(row, col);
{{- $last := add .Buffer.Len -1}}
{{- if .Literal}}
    let quad = {{$quad}}({{.Literal}});
{{- else if and .Buffer.Quads .Strays}}
    let quad = {{$data}}[min(i, {{$last}}u) / 4u];
{{- else if .Strays}}
    let quad = {{$quad}}({{range 4}}{{$data}}[min(i + {{mul . $.Step}}u, {{$last}}u)], {{end}});
{{- else if .Buffer.Quads}}
    let quad = {{$data}}[i / 4u];
{{- else if or (eq .Step 0) (eq .Cols 1)}}
    let quad = {{$quad}}({{$data}}[i]);
{{- else}}
    let quad = {{$quad}}({{range 4}}{{$data}}[i + {{mul . $.Step}}u], {{end}});
{{- end}}
    var keep = {{if .Ragged}}inside(col, {{.Cols}}u){{else}}vec4(true){{end}};
{{- with .Window}}{{if .Rows}}
    keep &= vec4(row / {{.Rows.Period}}u % {{.Rows.Size}}u - {{.Start}}u < {{.Size}}u);
{{- else}}
    keep &= inside(col - {{.Start}}u, {{.Size}}u);
{{- end}}{{end}}
    return {{$value}}({{if or .Ragged .Window}}select({{$quad}}(), quad, keep){{else}}quad{{end}});
}
{{if .Stored}}
fn store_{{.Name}}(row: u32, col: u32, value: {{$value}}) {
    let quad = {{if .Converted}}narrowed(value){{else}}value{{end}};
    let i = index_{{.Name}}(row, col);
{{- if .Buffer.Quads}}
    {{$data}}[i / 4u] = quad;
{{- else}}{{range .Lanes}}
    {{if and $.Ragged (gt . 0)}}if col + {{.}}u < {{$.Cols}}u {{end}}{ {{$data}}[i + {{mul . $.Step}}u] = quad[{{.}}]; }
{{- end}}{{end}}
}
{{end}}
