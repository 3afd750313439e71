// out[i, p, j] = left[i, p] * factor[index[i], j]: one more mode of each observation's
// Khatri-Rao row.
//
// left: [rows, outer]    factor: [size, inner]    index: [rows]    out: [rows, outer, inner]
// A thread computes one entry.

@group(0) @binding(1) var<storage, read> left: array<f32>;
@group(0) @binding(2) var<storage, read> factor: array<f32>;
@group(0) @binding(3) var<storage, read> index: array<u32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    if entry < params.len {
        let in_left = entry / params.inner;
        out[entry] = left[in_left] * factor[index[in_left / params.outer] * params.inner + entry % params.inner];
    }
}
