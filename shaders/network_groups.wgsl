// Within each group of inputs, table_j = P_j - sum_i means_i P_i, where P is the weights, or in the first
// `summed` groups their running sum. The ADJOINT maps the table in place.
//
// starts: [count + 1]    means: [inputs]    weights, table: [members, inputs, width]
// A thread takes one column of one group, and no other thread touches those entries.

@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read> means: array<f32>;
@group(0) @binding(3) var<storage, read> weights: array<f32>;
@group(0) @binding(4) var<storage, read_write> table: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at >= params.len {
        return;
    }
    let group = at / params.width % params.count;
    let base = at / params.width / params.count * params.inputs * params.width + at % params.width;
    let first = starts[group];
    let end = starts[group + 1u];
    let carry = f32(group < params.summed);
    var total = 0.0;
    var running = 0.0;
    if ADJOINT == 1u {
        for (var input = first; input < end; input++) {
            total += table[base + input * params.width];
        }
        for (var input = end; input > first; input--) {
            let entry = base + (input - 1u) * params.width;
            running = carry * running + table[entry] - means[input - 1u] * total;
            table[entry] = running;
        }
    } else {
        for (var input = first; input < end; input++) {
            running = carry * running + weights[base + input * params.width];
            total += means[input] * running;
        }
        running = 0.0;
        for (var input = first; input < end; input++) {
            let entry = base + input * params.width;
            running = carry * running + weights[entry];
            table[entry] = running - total;
        }
    }
}
