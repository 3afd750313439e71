// One step of diffusion, which turns the `earlier` estimate into the one that follows the `last`.
//
// last, earlier: [frames, rows, columns, channels]. A thread takes one place.

@group(0) @binding(2) var<storage, read> last: array<f32>;
@group(0) @binding(3) var<storage, read_write> earlier: array<f32>;

fn last_at(cell: u32) -> f32 {
    return last[cell];
}

fn move_towards(cell: u32, goal: f32) {
    earlier[cell] += params.relaxation * (goal - earlier[cell]);
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    let sizes = vec3u(params.frames, params.rows, params.columns);
    if at < sizes.x * sizes.y * sizes.z {
        relax(at / strides_of(sizes) % sizes, sizes, at * params.channels);
    }
}
