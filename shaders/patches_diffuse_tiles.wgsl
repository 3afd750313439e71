// Several steps of diffusion in one pass over memory.
//
// last, earlier: the two latest estimates, [frames, rows, columns, channels]    new_last, new_earlier: the same after `steps`
// A workgroup takes one tile, with a margin of `steps` places along each mode that has weight. The false
// edge of that box spoils one more place of the margin in each step, and never reaches the tile.

@group(0) @binding(2) var<storage, read> last: array<f32>;
@group(0) @binding(3) var<storage, read> earlier: array<f32>;
@group(0) @binding(4) var<storage, read_write> new_last: array<f32>;
@group(0) @binding(5) var<storage, read_write> new_earlier: array<f32>;

// The box's two estimates, which swap their roles in each step.
var<workgroup> estimates: array<f32, 2u * BOX_CELLS>;
var<private> last_from: u32;

fn last_at(cell: u32) -> f32 {
    return estimates[last_from + cell];
}

fn move_towards(cell: u32, goal: f32) {
    let at = BOX_CELLS - last_from + cell;
    estimates[at] += params.relaxation * (goal - estimates[at]);
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let sizes = vec3u(params.frames, params.rows, params.columns);
    let sides = vec3u(params.tile_frames, params.tile_rows, params.tile_columns);
    let tiles = (sizes + sides - 1u) / sides;
    let tile_start = workgroup_of(place) / strides_of(tiles) % tiles * sides;
    let margin = select(vec3u(), vec3u(params.steps), vec3f(params.frame_weight, params.row_weight, params.column_weight) > vec3f());
    let start = max(tile_start, margin) - margin;
    let box = min(tile_start + sides + margin, sizes) - start;
    let places = box.x * box.y * box.z;
    let strides = strides_of(sizes) * params.channels;

    for (var cell = place.thread; cell < places * params.channels; cell += 256u) {
        let at = dot(start + cell / params.channels / strides_of(box) % box, strides) + cell % params.channels;
        estimates[cell] = last[at];
        estimates[BOX_CELLS + cell] = earlier[at];
    }
    last_from = 0u;
    workgroupBarrier();
    for (var step = 0u; step < params.steps; step++) {
        for (var at = place.thread; at < places; at += 256u) {
            let index = at / strides_of(box) % box;
            relax(index, box, dot(start + index, strides));
        }
        last_from = BOX_CELLS - last_from;
        workgroupBarrier();
    }
    for (var cell = place.thread; cell < places * params.channels; cell += 256u) {
        let index = start + cell / params.channels / strides_of(box) % box;
        if all(index >= tile_start) && all(index < tile_start + sides) {
            let at = dot(index, strides) + cell % params.channels;
            new_last[at] = estimates[last_from + cell];
            new_earlier[at] = estimates[BOX_CELLS - last_from + cell];
        }
    }
}
