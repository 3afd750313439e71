// Moves each gap by the weighted mean of its steps, notes how far, and clears the sums.
//
// estimate, sums: [frames, rows, columns, channels]    weights: [frames, rows, columns]
// movement: [tiles]. A thread takes one tile, which keeps its last movement if no group reached it.

@group(0) @binding(2) var<storage, read_write> estimate: array<f32>;
@group(0) @binding(3) var<storage, read_write> movement: array<f32>;
@group(0) @binding(4) var<storage, read_write> sums: array<i32>;
@group(0) @binding(5) var<storage, read_write> weights: array<u32>;

// The sum of the steps' squares, and their number.
fn move_place(own: u32) -> vec2f {
    var totals = vec2f();
    let weight = f32(weights[own]) * (STEP_UNIT / WEIGHT_UNIT);
    weights[own] = 0u;
    for (var cell = own * params.channels; cell < (own + 1u) * params.channels && weight > 0.0; cell++) {
        if !is_observed(cell) {
            let step = f32(sums[cell]) / weight;
            sums[cell] = 0;
            estimate[cell] += step;
            totals += vec2f(step * step, 1.0);
        }
    }
    return totals;
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let sizes = vec3u(params.frames, params.rows, params.columns);
    let tile = vec3u(params.tile_frames, params.tile_rows, params.tile_columns);
    let tiles = (sizes + tile - 1u) / tile;
    let own = thread_of(place);
    if own >= tiles.x * tiles.y * tiles.z {
        return;
    }
    let first = own / vec3u(tiles.y * tiles.z, tiles.z, 1u) % tiles * tile;
    let end = min(first + tile, sizes);
    var totals = vec2f();
    for (var frame = first.x; frame < end.x; frame++) {
        for (var row = first.y; row < end.y; row++) {
            for (var column = first.z; column < end.z; column++) {
                totals += move_place((frame * sizes.y + row) * sizes.z + column);
            }
        }
    }
    if totals.y > 0.0 {
        movement[own] = totals.x / totals.y;
    }
}
