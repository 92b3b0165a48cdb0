{{- /*
The accessor of an f16 operand that is read 16 bytes at a time, for a col that is a
multiple of 8. WGSL has no vector of eight halves, so they come as four words.

Edges: none. The row and the octet must be inside the matrix.
*/ -}}
fn load_{{.Name}}(row: u32, col: u32) -> vec4<u32> {
    return buffer{{.Binding}}[{{.Offset}}u / 8u
    {{- range .Axes}} + row / {{.Period}}u{{if not .Outermost}} % {{.Size}}u{{end}} * {{div .Stride 8}}u{{end}} + col / 8u];
}
