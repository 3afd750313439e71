// A missing mean is NaN, which only its bits show reliably.
fn are_observed(bits: vec4u) -> vec4<bool> {
    return (bits & vec4u(0x7fffffffu)) < vec4u(0x7f800000u);
}

// z + clamp(count / (count + step) * (mean - z), limit) where a cell is observed, and z elsewhere.
fn fit_cells(z: vec4f, mean_bits: vec4u, count: vec4f, step: f32, limit: f32) -> vec4f {
    let observed = are_observed(mean_bits);
    let mean = bitcast<vec4f>(select(vec4u(), mean_bits, observed));
    let weight = select(vec4f(1.0), count, observed);
    let shift = clamp(weight / (weight + step) * (mean - z), vec4f(-limit), vec4f(limit));
    return select(z, z + shift, observed);
}
