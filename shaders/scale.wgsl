// out = keep * out + factor * gains * source, with the gains broadcast where their stride is 0.
//
// gains, source, out: [count, rows, cols], each with its own strides
// A thread computes one entry.

@group(0) @binding(1) var<storage, read> gains: array<f32>;
@group(0) @binding(2) var<storage, read> source: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    if entry >= params.len {
        return;
    }
    let line = entry / params.cols;
    let index = vec3u(line / params.rows, line % params.rows, entry % params.cols);
    let at = params.offset + dot(index, vec3u(params.batch_stride, params.row_stride, 1u));
    let gain = gains[params.gain_offset + dot(index, vec3u(params.gain_batch, params.gain_row, params.gain_col))];
    let read = params.source_offset + dot(index, vec3u(params.source_batch, params.source_row, 1u));
    var value = params.factor * gain * source[read];
    if params.keep != 0.0 {
        value += params.keep * out[at];
    }
    out[at] = value;
}
