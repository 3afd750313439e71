// out = keep * out + factor * a b for an output of at most 4 x 4 and a long sum, such as the Gram
// matrix of a mode of size 3. Slices and splits are as in `product.wgsl`.
//
// A workgroup takes one split of one matrix. Each thread sums every 256th term, then a tree adds
// the threads' sums, one column at a time.

var<workgroup> tree: array<vec4f, 256>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let job = workgroup_of(place);
    let first_step = job / params.count * params.steps_each;
    let steps_in_slice = params.steps / params.slices;
    let rows = min(vec4u(0u, 1u, 2u, 3u), vec4u(params.rows - 1u)) * params.a_row;
    let cols = min(vec4u(0u, 1u, 2u, 3u), vec4u(params.cols - 1u)) * params.b_col;
    var sum = mat4x4f();
    for (var step = first_step; step < min(first_step + params.steps_each, params.steps); step++) {
        let matrix = job % params.count + step / steps_in_slice;
        let k = step % steps_in_slice * 256u + place.thread;
        if k < params.depth {
            let i = rows + params.a_offset + matrix * params.a_batch + k * params.a_depth;
            let j = cols + params.b_offset + matrix * params.b_batch + k * params.b_depth;
            let column = vec4f(a[i.x], a[i.y], a[i.z], a[i.w]);
            sum += mat4x4f(column * b[j.x], column * b[j.y], column * b[j.z], column * b[j.w]);
        }
    }
    for (var col = 0u; col < params.cols; col++) {
        tree[place.thread] = sum[col];
        for (var width = 128u; width > 0u; width >>= 1u) {
            workgroupBarrier();
            if place.thread < width {
                tree[place.thread] += tree[place.thread + width];
            }
        }
        workgroupBarrier();
        if place.thread < params.rows {
            store(job, place.thread, col, tree[0][place.thread]);
        }
        workgroupBarrier();
    }
}
