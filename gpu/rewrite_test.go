//go:build wgpunext

package gpu_test

import (
	"fmt"
	"regexp"
	"strings"
)

var arrayDeclaration = regexp.MustCompile(`(\w+): array<.+, (.+)>;`)

// audited rewrites a shader so that any index outside its array sets a further binding.
// Drivers would otherwise hide such a fault, and GPUs need not.
func audited(source string, binding int) string {
	for _, array := range arrayDeclaration.FindAllStringSubmatch(source, -1) {
		name, length := array[1], array[2]
		uses := regexp.MustCompile(`\b` + name + `\[([^\]]+)\]`)
		source = uses.ReplaceAllString(source, name+"[audited($1, "+length+")]")
	}
	return source + fmt.Sprintf(`
@group(0) @binding(%d) var<storage, read_write> strayed: f32;
fn audited(i: u32, length: u32) -> u32 {
    if i >= length {
        strayed = 1.0;
    }
    return min(i, length - 1u);
}`, binding)
}

var workgroupArray = regexp.MustCompile(`var<workgroup> (\w+): (.+);`)

// inStorage moves a shader's workgroup memory to a further binding, for a device that has less.
func inStorage(source string, binding int) string {
	var fields strings.Builder
	for _, array := range workgroupArray.FindAllStringSubmatch(source, -1) {
		fmt.Fprintf(&fields, "%s: %s, ", array[1], array[2])
		source = regexp.MustCompile(`\b`+array[1]+`\[`).ReplaceAllString(source, "moved[own]."+array[1]+"[")
	}
	return strings.NewReplacer("workgroupBarrier", "storageBarrier", "let tile = ", "own = workgroup.x;\n let tile = ").
		Replace(workgroupArray.ReplaceAllString(source, "")) + fmt.Sprintf(`
struct Moved { %s }
@group(0) @binding(%d) var<storage, read_write> moved: array<Moved>;
var<private> own: u32;`, &fields, binding)
}

// withoutMatrices rewrites a GEMM for fragments of 16×16 and subgroups of 32, which no software
// driver has, into plain WGSL. A fragment of an operand is its place in a slab, and each
// invocation holds eight neighbouring sums.
func withoutMatrices(source string) string {
	for _, rule := range [][2]string{
		{`enable wgpu_cooperative_matrix;`, ``},
		{`coop_mat16x16<f32, C>`, `mat2x4<f32>`},
		{`coop_mat16x16<f16, [AB]>`, `Fragment`},
		{`coopLoadT<\w+>\(&\w+\[i\], (.+)\);`, `Fragment(i * PACK, ($1) * PACK, 1u);`},
		{`coopLoad<\w+>\(&\w+\[i\], (.+)\);`, `Fragment(i * PACK, 1u, ($1) * PACK);`},
		{`coopStoreT\((\w+), &handed\[(.+)\], `, `hand_over($1, $2, `},
		{`coopMultiplyAdd`, `multiply_add`},
		{`@builtin\(subgroup_id\) subgroup: u32,\s+\) \{`, ") {\n let subgroup = local / 32u;\n lane = local % 32u;"},
	} {
		source = regexp.MustCompile(rule[0]).ReplaceAllString(source, rule[1])
	}
	return source + strings.ReplaceAll(`
struct Fragment { first: u32, down: u32, across: u32 }
var<private> lane: u32;
fn term_a(i: u32) -> f32 { return f32(slab_a[i / 4u][i % 4u]); }
fn term_b(i: u32) -> f32 { return f32(slab_b[i / 4u][i % 4u]); }
fn multiply_add(a: Fragment, b: Fragment, c: Sums) -> Sums {
    var sums = c;
    for (var n = 0u; n < OPAQUE + 8u * 16u; n++) {
        let k = n / 8u;
        let x = term_a(a.first + lane / 2u * a.down + k * a.across) * term_b(b.first + k * b.down + (lane % 2u * 8u + n % 8u) * b.across);
        sums += Sums(select(Quad(), Quad(x), vec4(n % 8u) == vec4(0u, 1u, 2u, 3u)), select(Quad(), Quad(x), vec4(n % 8u) == vec4(4u, 5u, 6u, 7u)));
    }
    return sums;
}
fn hand_over(c: Sums, first: u32, stride: u32) {
    handed[first + lane / 2u * stride + lane % 2u * 2u] = c[0];
    handed[first + lane / 2u * stride + lane % 2u * 2u + 1u] = c[1];
}`, "OPAQUE", "u32(strayed > 1.0)") // zero, but the compiler cannot unroll by it
}
