// A group is `stride` words: its patches' corners, the roots of their weights, its ridge and its
// weight, then the mean of each cell of a patch. The tensor is [frames, rows, columns, channels].

const ROOTS_AT = NEIGHBOURS;
const RIDGE_AT = 2u * NEIGHBOURS;
const WEIGHT_AT = RIDGE_AT + 1u;
const MEANS_AT = RIDGE_AT + 2u;

fn place_at(frame: u32, row: u32, column: u32) -> u32 {
    return (frame * params.rows + row) * params.columns + column;
}

// From a patch's corner to its place of this number.
fn place_offset(number: u32) -> u32 {
    let line = number / params.patch_columns;
    return place_at(line / params.patch_rows, line % params.patch_rows, number % params.patch_columns);
}

fn cell_offset(number: u32) -> u32 {
    return place_offset(number / params.channels) * params.channels + number % params.channels;
}
