// A Jacobi rotation, held as its sine and the tangent of half its angle.

// The rotation that clears the entry `off` of a symmetric 2 x 2 matrix, which must not be 0.
fn turn_clearing(off: f32, first: f32, second: f32) -> vec2f {
    let half_gap = 0.5 * (second - first);
    // Scaled so that the squares neither overflow nor vanish.
    let unit = vec2f(off, half_gap) / max(abs(off), abs(half_gap));
    let tangent = select(unit.x, -unit.x, half_gap < 0.0) / (abs(unit.y) + length(unit));
    let cosine = inverseSqrt(1.0 + tangent * tangent);
    return tangent * cosine * vec2f(1.0, 1.0 / (1.0 + cosine));
}

// (c x - s y, s x + c y), in the form that stays closest to orthogonal.
fn rotate(x: vec2f, y: vec2f, turn: vec2f) -> mat2x2f {
    return mat2x2f(x - turn.x * (y + turn.y * x), y + turn.x * (x - turn.y * y));
}
