// The bindings of the product kernels, and out = keep * out + factor * sum for one entry.

@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

fn store(matrix: u32, row: u32, col: u32, sum: f32) {
    let at = params.out_offset + matrix * params.out_batch + row * params.out_row + col;
    var value = params.factor * sum;
    if params.keep != 0.0 {
        value += params.keep * out[at];
    }
    out[at] = value;
}
