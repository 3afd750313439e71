// out[i] = shift * source[i] + sum over k of weights[k, i] * source[columns[k, i]], for one band of
// rows i, counted from `first`. Unless they are WEIGHTED, the weights are 1, or 0 for a column of NOTHING.
//
// columns, weights: [WIDTH, rows]    out: [all rows]
// A thread computes one row.

@group(0) @binding(1) var<storage, read> columns: array<u32>;
@group(0) @binding(2) var<storage, read> weights: array<f32>;
@group(0) @binding(3) var<storage, read> source: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let row = thread_of(place);
    if row < params.rows {
        var sum = 0.0;
        if params.shift != 0.0 {
            sum = params.shift * source[params.first + row];
        }
        for (var entry = 0u; entry < WIDTH; entry++) {
            let at = entry * params.rows + row;
            if WEIGHTED == 1u {
                sum += weights[at] * source[columns[at]];
            } else if columns[at] != NOTHING {
                sum += source[columns[at]];
            }
        }
        out[params.first + row] = sum;
    }
}
