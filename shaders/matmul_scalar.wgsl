{{- /* What the products that do not use cooperative matrices share. */ -}}
{{template "matmul.wgsl" .}}
// Each sum is one chain of multiply-adds in the order of k, so the bits do not
// depend on the tile sizes or on M.

{{template "matmul_sums.wgsl" .}}
{{range .Factors}}{{with .Patches}}
{{template "patches.wgsl" .}}{{end}}
// block_{{.Name}} is four quad loads along the operand's contiguous axis.
fn block_{{.Name}}(tile: Tile, i: u32, k: u32) -> Block {
    let top = tile.sheet % LAYERS * {{.Rows}}u;
{{- $name := .Name}}
{{- if .AlongK}}
    let block = transpose(Block({{range 4}}load_{{$name}}(top + i + {{.}}u, k), {{end}}));
{{- else}}
    let block = Block({{range 4}}load_{{$name}}(top + k + {{.}}u, i), {{end}});
{{- end}}
{{- if $.Overruns}}
    return Block({{range 4}}select(Terms(), block[{{.}}], k + {{.}}u < K), {{end}});
{{- else}}
    return block;
{{- end}}
}
{{end}}
