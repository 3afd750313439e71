// Normal numbers of deviation `size`, from each entry's place and a key of two words.
//
// out: [len]. A thread writes one entry, by Box and Muller's transform.

@group(0) @binding(1) var<storage, read_write> out: array<f32>;

fn fraction(at: u32) -> f32 {
    let bits = scramble(scramble(params.first + at) ^ params.second);
    return (f32(bits >> 9u) + 0.5) / 8388608.0;
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.len {
        // A logarithm near 1 may be a little above 0.
        let radius = sqrt(max(0.0, -2.0 * log(fraction(2u * at))));
        let angle = 6.2831853 * (fraction(2u * at + 1u) - 0.5);
        out[at] = params.size * radius * cos(angle);
    }
}
