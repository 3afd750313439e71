// Projects each row onto the l1 ball of `radius` (L1), or else onto the unit Euclidean ball.
//
// rows: [count, width]. A thread projects one row.

@group(0) @binding(1) var<storage, read_write> rows: array<f32>;

// Michelot's iteration: spread the excess over the entries above the cut until none drops out.
fn l1_cut(start: u32) -> f32 {
    var cut = 0.0;
    for (var round = 0u; round < ROUNDS; round++) {
        var above = vec2f();
        for (var at = start; at < start + params.width; at++) {
            let size = abs(rows[at]);
            above += select(vec2f(), vec2f(size, 1.0), size > cut);
        }
        let next = (above.x - params.radius) / max(above.y, 1.0);
        if next <= cut {
            break;
        }
        cut = next;
    }
    return cut;
}

@compute @workgroup_size(256)
fn main(place: Place) {
    if thread_of(place) >= params.count {
        return;
    }
    let start = thread_of(place) * params.width;
    var cut = 0.0;
    var square = 0.0;
    if L1 == 1u {
        cut = l1_cut(start);
    } else {
        for (var at = start; at < start + params.width; at++) {
            square += rows[at] * rows[at];
        }
    }
    let shrink = inverseSqrt(max(square, 1.0));
    for (var at = start; at < start + params.width; at++) {
        rows[at] = shrink * sign(rows[at]) * max(abs(rows[at]) - cut, 0.0);
    }
}
