// sums[slot] = the sum of a pass's partial sums, plus what it held if the pass `continues`.
//
// partials: [count] pairs    sums: [slots] pairs
// One workgroup does it all.

@group(0) @binding(1) var<storage, read> partials: array<vec2f>;
@group(0) @binding(2) var<storage, read_write> sums: array<vec2f>;

@compute @workgroup_size(256)
fn main(place: Place) {
    var thread_sum = vec2f();
    for (var at = place.thread; at < params.count; at += 256u) {
        thread_sum += partials[at];
    }
    let total = workgroup_sum(place.thread, thread_sum);
    if place.thread == 0u {
        sums[params.slot] = total + select(vec2f(), sums[params.slot], params.continues == 1u);
    }
}
