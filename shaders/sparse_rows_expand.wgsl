// Writes the lines as dense rows, for a product. The columns rise within each row.
//
// out: [members, batch, depth]. A thread finds one entry by bisection.

@group(0) @binding(5) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.len {
        let line = at / params.depth;
        let column = at % params.depth;
        let row = row_of(line);
        let end = starts[row + 1u];
        var low = starts[row];
        var high = end;
        while low < high {
            let middle = low + (high - low) / 2u;
            if columns[middle] < column {
                low = middle + 1u;
            } else {
                high = middle;
            }
        }
        var value = 0.0;
        if low < end && columns[low] == column {
            value = value_of(line, low);
        }
        out[at] = value;
    }
}
