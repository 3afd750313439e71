// At each cell, the sum of the hats over it, each times its value over its divisor.
//
// parents: [hats, 2]    centres, values, divisors: [hats]    out: [cells]
// A thread takes one cell. On each level at most two hats cover it: the left parent of the left one on the
// level before, and the right parent of the right one.

@group(0) @binding(1) var<storage, read> parents: array<vec2u>;
@group(0) @binding(2) var<storage, read> centres: array<u32>;
@group(0) @binding(3) var<storage, read> values: array<f32>;
@group(0) @binding(4) var<storage, read> divisors: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;

fn term(hat: u32, position: u32, half_width: f32) -> f32 {
    let distance = max(centres[hat], position) - min(centres[hat], position);
    return (1.0 - f32(distance) / half_width) * values[hat] / divisors[hat];
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let cell = thread_of(place);
    if cell >= params.cells {
        return;
    }
    let position = centres[cell];
    var left = cell;
    var right = cell;
    var sum = 0.0;
    for (var level = 0u; level < params.levels && min(left, right) != NOTHING; level++) {
        let is_apart = right != left;
        if left != NOTHING {
            sum += term(left, position, f32(1u << level));
            left = parents[left].x;
        }
        if right != NOTHING {
            sum += select(0.0, term(right, position, f32(1u << level)), is_apart);
            right = parents[right].y;
        }
    }
    out[cell] = sum;
}
