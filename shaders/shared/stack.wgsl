// The factors of a CP model, and each observation's rows in the other modes.
//
// stack: [rows, width], a row being `rank` loadings and perhaps an effect    partners: [others, count]

@group(0) @binding(1) var<storage, read> stack: array<f32>;
@group(0) @binding(2) var<storage, read> partners: array<u32>;

fn partner(cell: u32, other: u32, column: u32) -> f32 {
    return stack[partners[other * params.count + cell] * params.width + column];
}

// What multiplies this column of the observation's own row.
fn design(cell: u32, column: u32) -> f32 {
    var product = 1.0;
    if column < params.rank {
        for (var other = 0u; other < params.others; other++) {
            product *= partner(cell, other, column);
        }
    }
    return product;
}
