// winograd: Y = A·X·Aᵀ on each tile of an image, for a small constant matrix A and
// a quad of channels. It leads from pixels [IMAGES,H,W,COLS] to the 6×6 points
// [36,TILES,COLS] at which a convolution is 36 matrix products, or back.
//
// Edges: tiles are 4 pixels apart. Pixels outside the image load as zero, since an
// index below zero wraps around, and are not stored.

{{template "quads.wgsl" .Quads}}
const SIZE = vec2({{.Pixels.X}}u, {{.Pixels.Y}}u);
const GRID = vec2({{.Grid.X}}u, {{.Grid.Y}}u); // tiles in an image

fn place(tile: u32, x: u32, y: u32) -> vec2<u32> {
    return vec2(tile, tile / GRID.x) % GRID * 4u + vec2(x, y) - {{.Padding}}u;
}

fn pixel_row(tile: u32, at: vec2<u32>) -> u32 {
    return (tile / (GRID.x * GRID.y) * SIZE.y + at.y) * SIZE.x + at.x;
}

fn point_row(tile: u32, x: u32, y: u32) -> u32 { return (y * 6u + x) * ROWS + tile; }

fn input(tile: u32, col: u32, x: u32, y: u32) -> Quad {
{{- if .ToPoints}}
    let at = place(tile, x, y);
    return select(Quad(), load_x(pixel_row(tile, at), col), all(at < SIZE));
{{- else}}
    return load_x(point_row(tile, x, y), col);
{{- end}}
}

fn output(tile: u32, col: u32, x: u32, y: u32, value: Quad) {
{{- if .ToPoints}}
    finish(point_row(tile, x, y), col, value);
{{- else}}
    let at = place(tile, x, y);
    if all(at < SIZE) {
        finish(pixel_row(tile, at), col, value);
    }
{{- end}}
}

// A Line is one row of X·Aᵀ, or of Y.
struct Line {
{{- range len .A}}
    q{{.}}: Quad,
{{- end}}
}

fn across(tile: u32, col: u32, y: u32) -> Line {
{{- range .Inputs}}
    let x{{.}} = input(tile, col, {{.}}u, y);
{{- end}}
    return Line({{range $j := len .A}}
        {{$.Combine $j "x%d"}},{{end}}
    );
}

fn compute_quad(tile: u32, col: u32) {
{{- range .Inputs}}
    let line{{.}} = across(tile, col, {{.}}u);
{{- end}}
{{- range $i := len .A}}
    var y{{$i}} = Line({{range $j := len $.A}}
        {{$.Combine $i (print "line%d.q" $j)}},{{end}}
    );
{{- end}}

    // The rows move up past one copy of the tail, which keeps compiling short.
    for (var y = 0u; y < {{len .A}}u; y++) {
{{- range len .A}}
        output(tile, col, {{.}}u, y, y0.q{{.}});
{{- end}}
{{- range add (len .A) -1}}
        y{{.}} = y{{add . 1}};
{{- end}}
    }
}
