// out = (L + shift) source, plus pulls * pulled if it PULLS.
//
// source, pulls, pulled, out: [len]. A thread computes one cell.

@group(0) @binding(3) var<storage, read> source: array<f32>;
@group(0) @binding(4) var<storage, read> pulls: array<f32>;
@group(0) @binding(5) var<storage, read> pulled: array<f32>;
@group(0) @binding(6) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let cell = thread_of(place);
    if cell >= params.len {
        return;
    }
    let value = source[cell];
    var sum = params.shift * value;
    for (var at = 0u; at < params.lines; at++) {
        let line = lines[at];
        let index = cell / line.y % line.x;
        let neighbours = vec2f(source[cell - select(0u, line.y, index > 0u)], source[cell + select(0u, line.y, index + 1u < line.x)]);
        sum += dot(difference_at(line, index).yz, value - neighbours);
    }
    if PULLS == 1u {
        sum += pulls[cell] * pulled[cell];
    }
    out[cell] = sum;
}
