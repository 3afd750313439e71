// Replaces each NaN by a mean of its linear interpolations, weighted as in `Laplacian::interpolate`. A
// cell that no line reaches stays NaN and sets `unfinished`, or in the last round becomes 0.
//
// source, out: [len]    unfinished: [1]. A thread takes one cell, and searches each mode both ways.

@group(0) @binding(3) var<storage, read> source: array<u32>;
@group(0) @binding(4) var<storage, read_write> out: array<u32>;
@group(0) @binding(5) var<storage, read_write> unfinished: atomic<u32>;

const ONE = 0x3f800000u;

fn is_known(bits: u32) -> bool {
    return (bits & 0x7fffffffu) <= 0x7f800000u;
}

// The distance to the nearest known cell in one direction and its value, or zeros if there is none.
fn nearest_known(cell: u32, line: vec4u, index: u32, forwards: bool) -> vec2f {
    var distance = 0.0;
    for (var apart = 1u; apart <= select(index, line.x - 1u - index, forwards); apart++) {
        distance += step_after(line, select(index - apart, index + apart - 1u, forwards));
        let bits = source[select(cell - apart * line.y, cell + apart * line.y, forwards)];
        if is_known(bits) {
            return vec2f(distance, bitcast<f32>(bits));
        }
    }
    return vec2f();
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let cell = thread_of(place);
    if cell >= params.len {
        return;
    }
    var bits = source[cell];
    if !is_known(bits) {
        var sums = vec2f();
        for (var at = 0u; at < params.lines; at++) {
            let line = lines[at];
            let before = nearest_known(cell, line, cell / line.y % line.x, false);
            let after = nearest_known(cell, line, cell / line.y % line.x, true);
            let either = before + after;
            if before.x > 0.0 && after.x > 0.0 {
                sums += bitcast<f32>(line.w) / (before.x * after.x) * vec2f(mix(before.y, after.y, before.x / either.x), 1.0);
            } else if either.x > 0.0 {
                sums += bitcast<f32>(line.w) / (4.0 * either.x * either.x) * vec2f(either.y, 1.0);
            }
        }
        if sums.y > 0.0 {
            bits = bitcast<u32>(sums.x / sums.y);
        } else if params.is_last == 1u {
            bits = 0u;
        } else {
            atomicStore(&unfinished, ONE);
        }
    }
    out[cell] = bits;
}
