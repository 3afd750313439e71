// Coordinate descent on s' G s / 2 - s' pull, over the steps s that leave a row non-negative.
//
// curvatures: [count, width, width]    rows, pulls, steps: [count, width]
// A workgroup takes as many whole rows as fit, with a thread for each coordinate. The thread keeps its
// entry of the slope, pull - G s, up to date as each coordinate moves.

@group(0) @binding(1) var<storage, read> curvatures: array<f32>;
@group(0) @binding(2) var<storage, read> rows: array<f32>;
@group(0) @binding(3) var<storage, read> pulls: array<f32>;
@group(0) @binding(4) var<storage, read_write> steps: array<f32>;

// Each thread's latest move. A move is read before the next but one is written, so with a single
// coordinate the thread reads only its own.
var<workgroup> moves: array<f32, 256>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let width = params.width;
    let coordinate = place.thread % width;
    let first_thread = place.thread - coordinate;
    let row = workgroup_of(place) * (256u / width) + place.thread / width;
    let present = first_thread + width <= 256u && row < params.count;
    let at = select(0u, row, present) * width + coordinate;
    // G is symmetric, and down a column neighbouring threads read neighbouring entries.
    let column = (at - coordinate) * width + coordinate;
    let curvature = curvatures[column + coordinate * width];
    let least = -rows[at];
    var slope = pulls[at];
    var step = 0.0;
    for (var turn = 0u; turn < params.rounds * width; turn++) {
        let moving = turn % width;
        if moving == coordinate {
            let next = max(step + slope / curvature, least);
            moves[place.thread] = next - step;
            step = next;
        }
        workgroupBarrier();
        if present {
            slope -= curvatures[column + moving * width] * moves[first_thread + moving];
        }
    }
    if present {
        steps[at] = step;
    }
}
