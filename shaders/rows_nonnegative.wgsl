// Coordinate descent on s' G s / 2 - s' pull, over the steps s that leave a row non-negative.
//
// curvatures: [count, width, width]    rows, pulls, steps: [count, width]. A thread has one row.

@group(0) @binding(1) var<storage, read> curvatures: array<f32>;
@group(0) @binding(2) var<storage, read> rows: array<f32>;
@group(0) @binding(3) var<storage, read> pulls: array<f32>;
@group(0) @binding(4) var<storage, read_write> steps: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    if thread_of(place) >= params.count {
        return;
    }
    let width = params.width;
    let start = thread_of(place) * width;
    for (var round = 0u; round < params.rounds; round++) {
        for (var at = start; at < start + width; at++) {
            var slope = pulls[at];
            for (var other = 0u; other < width; other++) {
                slope -= curvatures[at * width + other] * steps[start + other];
            }
            steps[at] = max(steps[at] + slope / curvatures[at * width + at - start], -rows[at]);
        }
    }
}
