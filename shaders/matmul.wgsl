{{- /* What every kernel of the matrix product share. */ -}}
// The product is c[M,N] = a[M,K]·b[K,N], cut into tiles of TILE_M × TILE_N. There
// are LAYERS of them, stacked along the rows of each operand. A long sum is cut
// too, into PARTS runs of CHUNK terms: c is then [PARTS,LAYERS,M,N], and a later
// kernel adds the parts.
//
// Edges: any M, N and K. Terms past K are zero; stores are guarded.

const M = {{.M}}u;
const N = {{.N}}u;
const K = {{.K}}u;
const LAYERS = {{.Layers}}u;
const CHUNK = {{.Chunk}}u; // whole steps of the kernel, unless it is all of K
const PARTS = {{div .K .Chunk}}u;
const TILE_M = {{.TileM}}u;
const TILE_N = {{.TileN}}u;
const TILES_M = {{div .M .TileM}}u;
const TILES_N = {{div .N .TileN}}u;

// A Tile is one workgroup's share: its corner in c, and its run of the sum.
struct Tile {
    row: u32,
    col: u32,
    sheet: u32, // part · LAYERS + layer
    first: u32,
    last: u32,
}

fn tile_of(workgroup: vec3<u32>) -> Tile {
    let i = flat(workgroup);
    let sheet = i / (TILES_M * TILES_N);
    let first = sheet / LAYERS % PARTS * CHUNK;
    // Neighbouring workgroups share their larger operand, so that it stays in the cache.
    let at = select(vec2(i / TILES_N % TILES_M, i % TILES_N), vec2(i % TILES_M, i / TILES_M % TILES_N), TILE_N > 2u * TILE_M);
    return Tile(at.x * TILE_M, at.y * TILE_N, sheet, first, min(first + CHUNK, K));
}

fn finish_quad(tile: Tile, row: u32, col: u32, sum: Quad) {
    if row < M && col < N && tile.sheet < PARTS * LAYERS {
        finish(tile.sheet * M + row, col, sum);
    }
}
