// out[task, j, :] += sum over the task's rows i, from `first` to `end`, of coefficients[i, j] row i.
//
// table: task, first row, first output and length of each segment
// rows: [rows, width]    coefficients: [outputs, depth]    out: [tasks, depth, width]
// A thread computes one entry, so that neighbours read along a row.

@group(0) @binding(1) var<storage, read> table: array<vec4u>;
@group(0) @binding(2) var<storage, read> rows: array<f32>;
@group(0) @binding(3) var<storage, read> coefficients: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    if entry >= params.entries {
        return;
    }
    let col = entry % params.width;
    let j = entry / params.width % params.depth;
    let segment = table[entry / params.width / params.depth];
    var sum = 0.0;
    for (var i = params.first; i < min(params.end, segment.w); i++) {
        sum += coefficients[(segment.z + i) * params.depth + j] * rows[(segment.y + i) * params.width + col];
    }
    out[(segment.x * params.depth + j) * params.width + col] += sum;
}
