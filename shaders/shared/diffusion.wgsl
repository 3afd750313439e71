// One step of diffusion at one place of a box of [sizes, channels]: each gap moves from its earlier value
// towards its neighbours' mean, plus the detail that the observed channels at its place suggest.
//
// The shader defines `last_at` and `move_towards` on the cells of the box.

// Along each mode: the cells to the neighbour before and after, and their shares. Both are 0 at an edge.
var<private> back: vec3u;
var<private> on: vec3u;
var<private> back_shares: vec3f;
var<private> on_shares: vec3f;

fn mean_around(cell: u32) -> f32 {
    let before = vec3f(last_at(cell - back.x), last_at(cell - back.y), last_at(cell - back.z));
    let after = vec3f(last_at(cell + on.x), last_at(cell + on.y), last_at(cell + on.z));
    return dot(before, back_shares) + dot(after, on_shares);
}

fn strides_of(sizes: vec3u) -> vec3u {
    return vec3u(sizes.y * sizes.z, sizes.z, 1u);
}

// The place's first flag of `is_observed` is `first_flag`.
fn relax(index: vec3u, sizes: vec3u, first_flag: u32) {
    let strides = strides_of(sizes) * params.channels;
    let weights = vec3f(params.frame_weight, params.row_weight, params.column_weight);
    back = select(vec3u(), strides, index > vec3u());
    on = select(vec3u(), strides, index + 1u < sizes);
    back_shares = select(vec3f(), weights, back > vec3u());
    on_shares = select(vec3f(), weights, on > vec3u());
    let total = dot(back_shares + on_shares, vec3f(1.0));
    back_shares /= total;
    on_shares /= total;

    let first = dot(index, strides);
    var seen = 0.0;
    var detail = 0.0;
    for (var channel = 0u; channel < params.channels; channel++) {
        if is_observed(first_flag + channel) {
            seen += 1.0;
            detail += last_at(first + channel) - mean_around(first + channel);
        }
    }
    detail *= params.correlation / (1.0 + (seen - 1.0) * params.correlation);
    for (var channel = 0u; channel < params.channels; channel++) {
        if !is_observed(first_flag + channel) {
            move_towards(first + channel, mean_around(first + channel) + detail);
        }
    }
}
