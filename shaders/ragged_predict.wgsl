// out[i] = <row i, the weights of its task>, for tasks with unequal numbers of rows.
//
// table: task, first row, first output and length of each segment
// rows: [rows, width]    weights: [tasks, width]    out: [outputs]
// A workgroup computes 32 outputs, with 8 threads along each row.

@group(0) @binding(1) var<storage, read> table: array<vec4u>;
@group(0) @binding(2) var<storage, read> rows: array<f32>;
@group(0) @binding(3) var<storage, read> weights: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

var<workgroup> shares: array<f32, 256>;

fn segment_of(output: u32) -> vec4u {
    var low = 0u;
    var high = params.segments;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if table[middle].z <= output {
            low = middle;
        } else {
            high = middle;
        }
    }
    return table[low];
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let t = place.thread;
    let output = workgroup_of(place) * 32u + t / 8u;
    var sum = 0.0;
    if output < params.outputs {
        let segment = segment_of(output);
        let row = (segment.y + output - segment.z) * params.width;
        for (var col = t % 8u; col < params.width; col += 8u) {
            sum += rows[row + col] * weights[segment.x * params.width + col];
        }
    }
    shares[t] = sum;
    workgroupBarrier();
    if t % 8u == 0u && output < params.outputs {
        let early = vec4f(shares[t], shares[t + 1u], shares[t + 2u], shares[t + 3u]);
        let late = vec4f(shares[t + 4u], shares[t + 5u], shares[t + 6u], shares[t + 7u]);
        out[output] = dot(early + late, vec4f(1.0));
    }
}
