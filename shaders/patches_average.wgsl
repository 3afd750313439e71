// Ends a sweep. Its result is the estimate with each gap moved by the weighted mean of its steps. That
// goes to `last` and into `mean`, and the next estimate lies beyond it. The sums are cleared.
//
// estimate, last, mean, sums: [frames, rows, columns, channels]    guide, weights: [frames, rows, columns]
// movement: [tiles]. A thread takes one place, and a workgroup whole tiles. A tile keeps its last
// movement if no group reached it.

@group(0) @binding(2) var<storage, read_write> estimate: array<f32>;
@group(0) @binding(3) var<storage, read_write> last: array<f32>;
@group(0) @binding(4) var<storage, read_write> mean: array<f32>;
@group(0) @binding(5) var<storage, read_write> guide: array<f32>;
@group(0) @binding(6) var<storage, read_write> movement: array<f32>;
@group(0) @binding(7) var<storage, read_write> sums: array<i32>;
@group(0) @binding(8) var<storage, read_write> weights: array<u32>;

// For each place, the sum of its steps' squares, and their number.
var<workgroup> moves: array<vec2f, 256>;

fn move_place(at: u32) -> vec2f {
    var totals = vec2f();
    var brightness = 0.0;
    let weight = f32(weights[at]) * (STEP_UNIT / WEIGHT_UNIT);
    weights[at] = 0u;
    for (var cell = at * params.channels; cell < (at + 1u) * params.channels; cell++) {
        var result = estimate[cell];
        if weight > 0.0 && !is_observed(cell) {
            let step = f32(sums[cell]) / weight;
            sums[cell] = 0;
            result += step;
            totals += vec2f(step * step, 1.0);
        }
        if params.mean_share > 0.0 {
            mean[cell] += params.mean_share * (result - mean[cell]);
        }
        let next = result + params.momentum * (result - last[cell]);
        last[cell] = result;
        estimate[cell] = next;
        brightness += next;
    }
    guide[at] = brightness / f32(params.channels);
    return totals;
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let sizes = vec3u(params.frames, params.rows, params.columns);
    let sides = vec3u(params.tile_frames, params.tile_rows, params.tile_columns);
    let tiles = (sizes + sides - 1u) / sides;
    let volume = sides.x * sides.y * sides.z;
    let tile = thread_of(place) / volume;
    let within = place.thread % volume / vec3u(sides.y * sides.z, sides.z, 1u) % sides;
    let index = tile / vec3u(tiles.y * tiles.z, tiles.z, 1u) % tiles * sides + within;
    var totals = vec2f();
    if tile < tiles.x * tiles.y * tiles.z && all(index < sizes) {
        totals = move_place((index.x * sizes.y + index.y) * sizes.z + index.z);
    }
    moves[place.thread] = totals;
    workgroupBarrier();
    if place.thread % volume == 0u {
        for (var other = 1u; other < volume; other++) {
            totals += moves[place.thread + other];
        }
        if totals.y > 0.0 {
            movement[tile] = totals.x / totals.y;
        }
    }
}
