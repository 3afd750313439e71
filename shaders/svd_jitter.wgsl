// Adds uniform noise of at most `size` to each entry, the same on every run.
//
// rows: [len]. A thread changes one entry.

@group(0) @binding(1) var<storage, read_write> rows: array<f32>;

fn scramble(seed: u32) -> u32 {
    var bits = (seed ^ (seed >> 16u)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13u)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16u);
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.len {
        let bits = scramble(at + scramble(params.seed + 1u));
        rows[at] += params.size * (f32(bits >> 8u) / 8388608.0 - 1.0);
    }
}
