// Each observation, less what the CP model gives for its cell.
//
// starts: [rows + 1]    values, residuals: [count]. A thread computes one residual.

@group(0) @binding(3) var<storage, read> starts: array<u32>;
@group(0) @binding(4) var<storage, read> values: array<f32>;
@group(0) @binding(5) var<storage, read_write> residuals: array<f32>;

// The observation's entry in this column of the design matrix.
fn design(cell: u32, column: u32) -> f32 {
    var product = 1.0;
    if column < params.rank {
        for (var other = 0u; other < params.others; other++) {
            product *= stack[partner_start(cell, other) + column];
        }
    }
    return product;
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let cell = thread_of(place);
    if cell >= params.count {
        return;
    }
    var row = 0u;
    var end = params.rows;
    while end - row > 1u {
        let middle = (row + end) / 2u;
        if starts[middle] <= cell {
            row = middle;
        } else {
            end = middle;
        }
    }
    var prediction = 0.0;
    for (var column = 0u; column < params.width; column++) {
        prediction += design(cell, column) * stack[(params.first_row + row) * params.width + column];
    }
    if params.width > params.rank {
        for (var other = 0u; other < params.others; other++) {
            prediction += stack[partner_start(cell, other) + params.rank];
        }
    }
    residuals[cell] = values[cell] - prediction;
}
