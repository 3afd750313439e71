// Moves each gap from its `earlier` value towards its neighbours' mean in `last`, plus the detail
// that the observed channels at its place suggest.
//
// last, earlier: [frames, rows, columns, channels]. A thread takes one place.

@group(0) @binding(2) var<storage, read> last: array<f32>;
@group(0) @binding(3) var<storage, read_write> earlier: array<f32>;

// Along each mode: the cells to the neighbour before and after, and their shares. Both are 0 at an edge.
var<private> back: vec3u;
var<private> on: vec3u;
var<private> back_shares: vec3f;
var<private> on_shares: vec3f;

fn mean_around(cell: u32) -> f32 {
    let before = vec3f(last[cell - back.x], last[cell - back.y], last[cell - back.z]);
    let after = vec3f(last[cell + on.x], last[cell + on.y], last[cell + on.z]);
    return dot(before, back_shares) + dot(after, on_shares);
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let own = thread_of(place);
    let sizes = vec3u(params.frames, params.rows, params.columns);
    let strides = vec3u(params.rows * params.columns, params.columns, 1u);
    if own >= sizes.x * strides.x {
        return;
    }
    let index = own / strides % sizes;
    let weights = vec3f(params.frame_weight, params.row_weight, params.column_weight);
    back = select(vec3u(), strides * params.channels, index > vec3u());
    on = select(vec3u(), strides * params.channels, index + 1u < sizes);
    back_shares = select(vec3f(), weights, back > vec3u());
    on_shares = select(vec3f(), weights, on > vec3u());
    let total = dot(back_shares + on_shares, vec3f(1.0));
    back_shares /= total;
    on_shares /= total;

    let first = own * params.channels;
    var seen = 0.0;
    var detail = 0.0;
    for (var cell = first; cell < first + params.channels; cell++) {
        if is_observed(cell) {
            seen += 1.0;
            detail += last[cell] - mean_around(cell);
        }
    }
    detail *= params.correlation / (1.0 + (seen - 1.0) * params.correlation);
    for (var cell = first; cell < first + params.channels; cell++) {
        if !is_observed(cell) {
            earlier[cell] += params.relaxation * (mean_around(cell) + detail - earlier[cell]);
        }
    }
}
