// The sum of (z, r) (z, r)' over each piece of a row's observations, with z the design and r the residual.
//
// starts: [pieces + 1]    partials: [pieces, width + 1, width + 1], of which the lower triangle is written.
// A thread computes one entry.

@group(0) @binding(3) var<storage, read> starts: array<u32>;
@group(0) @binding(4) var<storage, read> residuals: array<f32>;
@group(0) @binding(5) var<storage, read_write> partials: array<f32>;

fn term(cell: u32, column: u32) -> f32 {
    if column == params.width {
        return residuals[cell];
    }
    return design(cell, column);
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    let order = params.width + 1u;
    let j = entry % order;
    let i = entry / order % order;
    let piece = entry / order / order;
    if entry >= params.entries || j > i {
        return;
    }
    var sum = 0.0;
    for (var cell = starts[piece]; cell < starts[piece + 1u]; cell++) {
        sum += term(cell, i) * term(cell, j);
    }
    partials[entry] = sum;
}
