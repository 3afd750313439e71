// The rectifier and then dropout, with the last unit of each row held at 1. BACKWARD takes slopes back
// through the activation that gave the `units`.
//
// units, values: [members, each], in rows of `width`. A thread updates one value.

@group(0) @binding(1) var<storage, read> units: array<f32>;
@group(0) @binding(2) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.len {
        let is_bias = at % params.width == params.width - 1u;
        if BACKWARD == 1u {
            values[at] = select(0.0, values[at] * params.gain, units[at] > 0.0 && !is_bias);
        } else {
            values[at] = select(max(values[at], 0.0) * dropout(at / params.each, at % params.each), 1.0, is_bias);
        }
    }
}
