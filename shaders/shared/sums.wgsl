// A tree sum of pairs over a workgroup of 256. Compilers optimise compensated sums away, and a
// tree is as accurate.

var<workgroup> tree: array<vec2f, 256>;

// Every thread must call it, once. Thread 0 receives the total.
fn workgroup_sum(thread: u32, value: vec2f) -> vec2f {
    tree[thread] = value;
    for (var width = 128u; width > 0u; width >>= 1u) {
        workgroupBarrier();
        if thread < width {
            tree[thread] += tree[thread + width];
        }
    }
    return tree[thread];
}

// Which entries of `vec4` number `at` are within an array of `len`.
fn within(at: u32, len: u32) -> vec4<bool> {
    return 4u * at + vec4u(0u, 1u, 2u, 3u) < vec4u(len);
}

fn total_of(terms: vec4f, valid: vec4<bool>) -> f32 {
    return dot(select(vec4f(), terms, valid), vec4f(1.0));
}
