// attention_gradient: the gradient of q, of k or of v. The weights
// p = exp(score − log_total) are computed again, never stored. With g the
// upstream gradient and overlap = g·y for each query i, and j a key:
//
//   s_ij = p_ij·(g_i·v_j − overlap_i)/√WIDTH
//   gq_i = Σ_j s_ij·k_j      gk_j = Σ_i s_ij·q_i      gv_j = Σ_i p_ij·g_i
//
// They are three launches, so that each owns its sum and needs no atomics, and
// holds at most three vectors in registers.

{{template "attention_heads.wgsl" .}}
fn weight(q: Vector, k: Vector, query: u32) -> f32 {
    return exp(SCALE * inner(q, k) - load_log_total(query, 0u).x);
}

fn slope(q: Vector, k: Vector, v: Vector, g: Vector, query: u32) -> f32 {
    return SCALE * weight(q, k, query) * (inner(g, v) - load_overlap(query, 0u).x);
}

fn compute_token(head: u32, token: u32, wanted: bool) -> Vector {
    var sum = Vector();
{{- if eq .Of "q"}}
    let q = vector_q(head, token);
    let g = vector_g(head, token);
    for (var j = 0u; j < LENGTH; j++) {
        let k = vector_k(head, j);
        sum = add_scaled(sum, slope(q, k, vector_v(head, j), g, head * LENGTH + token), k);
    }
{{- else}}
    let k = vector_k(head, token);
    let v = vector_v(head, token);
    for (var i = 0u; i < LENGTH; i++) {
        let q = vector_q(head, i);
        let g = vector_g(head, i);
    {{- if eq .Of "k"}}
        sum = add_scaled(sum, slope(q, k, v, g, head * LENGTH + i), q);
    {{- else}}
        sum = add_scaled(sum, weight(q, k, head * LENGTH + i), g);
    {{- end}}
    }
{{- end}}
    return sum;
}
