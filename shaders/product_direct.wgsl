// out = keep * out + factor * a b where the sum is short, such as a product with a mode of size 3.
//
// a: [count, rows, depth]    b: [count, depth, cols]    out: [count, rows, cols], all strided
// A thread computes one entry.

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    if entry >= params.outputs {
        return;
    }
    let col = entry % params.cols;
    let row = entry / params.cols % params.rows;
    let matrix = entry / params.cols / params.rows;
    let in_a = params.a_offset + matrix * params.a_batch + row * params.a_row;
    let in_b = params.b_offset + matrix * params.b_batch + col * params.b_col;
    var sum = 0.0;
    for (var k = 0u; k < params.depth; k++) {
        sum += a[in_a + k * params.a_depth] * b[in_b + k * params.b_depth];
    }
    store(matrix, row, col, sum);
}
