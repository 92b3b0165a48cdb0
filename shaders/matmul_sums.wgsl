{{- /*
The inner tile of a scalar product: 4×4 running sums, and the arithmetic on them. The
schedules only move terms to it and results from it.
*/ -}}
alias Terms = vec4<{{.Elem}}>;
// A Block is 4×4 terms. block[j] holds depth k+j for four rows of a or four columns of b.
alias Block = mat4x4<{{.Elem}}>;
alias Results = mat4x4<f32>; // results[i] is a quad of row i of c

// plus_outer is c + a·bᵀ.
fn plus_outer(c: Block, a: Terms, b: Terms) -> Block {
    return Block(fma(a.xxxx, b, c[0]), fma(a.yyyy, b, c[1]), fma(a.zzzz, b, c[2]), fma(a.wwww, b, c[3]));
}
{{if .Half}}
// A GPU does two f16 multiply-adds in one instruction. A run of RUN terms is summed that
// way, and then joins an f32 total. Its roundings come to about a part in a thousand,
// and the joining to an eighth as many instructions again.
const RUN = 32u;

struct Sums {
    run: Block,
    total: Results,
}

fn add_outer(c: Sums, a: Terms, b: Terms) -> Sums { return Sums(plus_outer(c.run, a, b), c.total); }

// run_ends tells whether a run ends just before depth k.
fn run_ends(tile: Tile, k: u32) -> bool { return (k - tile.first) % RUN == 0u || k >= tile.last; }

fn end_run(c: Sums) -> Sums { return Sums(Block(), c.total + Results({{range 4}}Quad(c.run[{{.}}]), {{end}})); }

fn results(c: Sums) -> Results {
    return Results({{range 4}}poisoned(bitcast<vec4<u32>>(c.total[{{.}}]), c.total[{{.}}], 0x7f800000u), {{end}});
}
{{- else}}
alias Sums = Block;

fn add_outer(c: Sums, a: Terms, b: Terms) -> Sums { return plus_outer(c, a, b); }

fn results(c: Sums) -> Results { return c; }
{{- end}}
