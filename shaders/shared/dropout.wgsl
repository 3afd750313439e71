// The factor on value `at` of a member: 0 if it is dropped, and else the gain that keeps the mean.
fn dropout(member: u32, at: u32) -> f32 {
    return select(0.0, params.gain, scramble(scramble(params.key + member) + at) >= params.threshold);
}
