// out = A B for each system, or A' B if TRANSPOSED.
//
// a: packed square matrices    b, out: the same if SQUARE, and otherwise [rows, columns]
// A thread computes one entry.

@group(0) @binding(1) var<storage, read> table: array<vec4u>;
@group(0) @binding(2) var<storage, read> a: array<f32>;
@group(0) @binding(3) var<storage, read> b: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    if entry >= params.len {
        return;
    }
    let system = system_with(select(BY_ROW, BY_ENTRY, SQUARE == 1u), entry / params.columns);
    let n = system.y;
    let cols = select(params.columns, n, SQUARE == 1u);
    let start = select(system.z * cols, system.x, SQUARE == 1u);
    let row = (entry - start) / cols;
    let col = (entry - start) % cols;
    let strides = select(vec2u(n, 1u), vec2u(1u, n), TRANSPOSED == 1u);
    var sum = 0.0;
    for (var k = 0u; k < n; k++) {
        sum += a[system.x + dot(vec2u(row, k), strides)] * b[start + k * cols + col];
    }
    out[entry] = sum;
}
