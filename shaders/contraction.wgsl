// out[sum] = keep out[sum] + factor (a[left] b[right], added over the sum's terms from `first` to `end`).
//
// starts: [sums + 1]    terms: the left and right block of each
// a: blocks of [rows, depth]    b: blocks of [depth, cols]    out: [sums, rows, cols]
// A thread computes one entry.

@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read> terms: array<vec2u>;
@group(0) @binding(3) var<storage, read> a: array<f32>;
@group(0) @binding(4) var<storage, read> b: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    if entry >= params.entries {
        return;
    }
    let col = entry % params.cols;
    let row = entry / params.cols % params.rows;
    let sum = entry / params.cols / params.rows;
    let end = min(starts[sum] + params.end, starts[sum + 1u]);
    var total = 0.0;
    for (var term = starts[sum] + params.first; term < end; term++) {
        let left = terms[term].x * params.rows * params.depth + row * params.a_row;
        let right = params.b_offset + terms[term].y * params.depth * params.cols + col * params.b_col;
        for (var at = 0u; at < params.depth; at++) {
            total += a[left + at * params.a_col] * b[right + at * params.b_row];
        }
    }
    let at = params.out_offset + entry;
    out[at] = select(0.0, params.keep * out[at], params.keep != 0.0) + params.factor * total;
}
