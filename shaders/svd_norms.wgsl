// Turns squared row norms into singular values, and gives their reciprocals.
//
// values, reciprocals: [len]. A thread takes one value.

@group(0) @binding(1) var<storage, read_write> values: array<f32>;
@group(0) @binding(2) var<storage, read_write> reciprocals: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.len {
        let norm = sqrt(max(values[at], 1e-36));
        values[at] = norm;
        reciprocals[at] = 1.0 / norm;
    }
}
