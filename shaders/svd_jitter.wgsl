// Adds uniform noise of at most `size` to each entry, the same on every run.
//
// rows: [len]. A thread changes one entry.

@group(0) @binding(1) var<storage, read_write> rows: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.len {
        let bits = scramble(at + scramble(params.seed + 1u));
        rows[at] += params.size * (f32(bits >> 8u) / 8388608.0 - 1.0);
    }
}
