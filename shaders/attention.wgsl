// attention: y = softmax(q·kᵀ/√WIDTH)·v in one pass over the keys, rescaling the
// sums whenever the largest score so far grows (Milakov and Gimelshein 2018).
// It also stores each query's log Σ exp(score), for the gradient.
//
// The dual form does the same with dual scores and sums, and its result is the
// tangent. The largest score only shifts the exponent, so it needs no tangent.

{{template "attention_heads.wgsl" .}}
fn compute_token(head: u32, token: u32, wanted: bool) -> Vector {
    let q = vector_q(head, token);
    var largest = -3.0e38;
    var total = Dual(); // of the weights
    var sum = Vector();
{{- if .Dual}}
    let dq = vector_dq(head, token);
    var dsum = Vector();
{{- end}}

    for (var j = 0u; j < LENGTH; j++) {
        let k = vector_k(head, j);
        var score = constant(Quad(inner(q, k)));
{{- if .Dual}}
        score.tangent = Quad(inner(dq, k) + inner(q, vector_dk(head, j)));
{{- end}}
        score = scaled(score, SCALE);

        let before = largest;
        largest = max(largest, score.value.x);
        let shrink = exp(max(before - largest, -100.0));
        let weight = exponential(shifted(score, -largest));

        let v = vector_v(head, j);
        total = plus(scaled(total, shrink), weight);
        sum = add_scaled(rescaled(sum, shrink), weight.value.x, v);
{{- if .Dual}}
        dsum = add_scaled(add_scaled(rescaled(dsum, shrink), weight.tangent.x, v), weight.value.x, vector_dv(head, j));
{{- end}}
    }

    let share = reciprocal(total);
{{- if .Dual}}
    return add_scaled(rescaled(dsum, share.value.x), share.tangent.x, sum);
{{- else}}
    if wanted {
        store_log_total(head * LENGTH + token, 0u, largest - log(share.value));
    }
    return rescaled(sum, share.value.x);
{{- end}}
}
