{{- /*
A convolution's operand: the matrix with a row for each output pixel and a column
for each (tap, channel), read straight from the image. It is never stored.

Edges: the channels are whole loads, so each load lies within one tap. Taps outside
the image load as zero: an index below zero wraps around, and fails the same test.
*/ -}}
fn load_{{.Name}}(row: u32, col: u32) -> Terms {
    let out_size = vec2({{.Out.X}}u, {{.Out.Y}}u);
    let in_size = vec2({{.In.X}}u, {{.In.Y}}u);
    let stride = vec2({{.Stride}}u);
    let padding = vec2({{.Padding.X}}u, {{.Padding.Y}}u);

    let image = row / (out_size.x * out_size.y);
    let pixel = vec2(row, row / out_size.x) % out_size;
    let tap = vec2(col / {{.Channels}}u % {{.Taps.X}}u, col / {{mul .Channels .Taps.X}}u);
{{- if and .Transposed (gt .Stride 1)}}
    // The gradient's direction: which pixel's tap landed on this one, if any did?
    let spread = pixel + padding - tap;
    let at = spread / stride;
    let found = all(at < in_size) & all(at * stride == spread);
    let source = (image * in_size.y + at.y) * in_size.x + at.x;
{{- else}}
    // A GEMM's loop moves either the pixel or the tap, so their shares of the address stay apart.
    let origin = pixel * stride;
    let shift = {{if .Transposed}}padding - tap{{else}}tap - padding{{end}};
    let found = all(origin + shift < in_size);
    let source = ((image * in_size.y + origin.y) * in_size.x + origin.x) + (shift.y * in_size.x + shift.x);
{{- end}}
    let terms = load_{{.Name}}_pixels({{if .Unchecked}}select(0u, source, found){{else}}source{{end}}, col % {{.Channels}}u);
    return select(Terms(), terms, found);
}
