// The partial sums of <a, b>, or of <a b, b> if a IS_DIAGONAL, for `conjugate_step.wgsl` to add up.
//
// a, b: [len]    partials: [all slabs' workgroups]
// A workgroup strides over one slab, four entries to a thread, and leaves one sum.

@group(0) @binding(1) var<storage, read> a: array<vec4f>;
@group(0) @binding(2) var<storage, read> b: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> partials: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    var sum = 0.0;
    for (var at = thread_of(place); 4u * at < params.len; at += 256u * params.workgroups) {
        sum += total_of(select(a[at], a[at] * b[at], IS_DIAGONAL == 1u) * b[at], within(at, params.len));
    }
    let total = workgroup_sum(place.thread, vec2f(sum, 0.0));
    if place.thread == 0u {
        partials[params.first_partial + workgroup_of(place)] = total.x;
    }
}
