// Half a step of conjugate gradients. Every workgroup adds up the inner product q for itself, which saves a
// dispatch. `sizes` holds r' M^-1 r for the residual r and the preconditioner M, now and at the start.
//
// Unless it TURNS: x += t a and y -= t b, with t = size / q.
// If it TURNS: x = z + (q / size) x, and y is the new sizes. Here z is a, or a b if a IS_DIAGONAL.
// a, b, x: [len]    partials: [count]. A workgroup strides over one slab, four entries to a thread.

@group(0) @binding(1) var<storage, read> partials: array<f32>;
@group(0) @binding(2) var<storage, read> sizes: array<f32>;
@group(0) @binding(3) var<storage, read> a: array<vec4f>;
@group(0) @binding(4) var<storage, read> b: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> x: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> y: array<vec4f>;

fn ratio(above: f32, below: f32) -> f32 {
    return select(above / below, 0.0, below <= params.least_divisor);
}

@compute @workgroup_size(256)
fn main(place: Place) {
    var part = 0.0;
    for (var at = place.thread; at < params.count; at += 256u) {
        part += partials[at];
    }
    workgroup_sum(place.thread, vec2f(part, 0.0));
    workgroupBarrier();
    let q = tree[0].x;
    let restarts = params.restarts == 1u;
    let length = select(ratio(sizes[0], q), 0.0, sizes[0] <= params.floor * sizes[1]);
    let growth = ratio(q, sizes[0]);
    for (var at = thread_of(place); 4u * at < params.len; at += 256u * params.workgroups) {
        let valid = within(at, params.len);
        if TURNS == 1u {
            let z = select(a[at], a[at] * b[at], IS_DIAGONAL == 1u);
            x[at] = select(vec4f(), select(z + growth * x[at], z, restarts), valid);
        } else {
            x[at] += select(vec4f(), length * a[at], valid);
            y[at] -= select(vec4f(), length * b[at], valid);
        }
    }
    if TURNS == 1u && thread_of(place) == 0u {
        y[0] = vec4f(q, select(sizes[1], q, restarts), 0.0, 0.0);
    }
}
