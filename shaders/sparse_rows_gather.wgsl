// out[line, j] = sum over the line's entries of value * table[member, column, j].
//
// table: [members, depth, width]    out: [members, batch, width]
// A thread computes one entry, so that neighbouring threads read one row of the table.

@group(0) @binding(5) var<storage, read> table: array<f32>;
@group(0) @binding(6) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.len {
        let line = at / params.width;
        let row = row_of(line);
        let first = line / params.batch * params.depth * params.width + at % params.width;
        let end = starts[row + 1u];
        var sum = 0.0;
        for (var entry = starts[row]; entry < end; entry++) {
            sum += value_of(line, entry) * table[first + columns[entry] * params.width];
        }
        out[at] = sum;
    }
}
