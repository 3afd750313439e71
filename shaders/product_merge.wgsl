// out = keep * out + factor * (the sum of a split product's partial products).
//
// partials: [splits, outputs]    out: [count, rows, cols], strided
// A workgroup finishes 32 entries, with 8 threads sharing the splits of each.

@group(0) @binding(1) var<storage, read> partials: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

var<workgroup> shares: array<f32, 256>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = workgroup_of(place) * 32u + place.thread % 32u;
    var sum = 0.0;
    if entry < params.outputs {
        for (var split = place.thread / 32u; split < params.splits; split += 8u) {
            sum += partials[split * params.outputs + entry];
        }
    }
    shares[place.thread] = sum;
    workgroupBarrier();
    if place.thread >= 32u || entry >= params.outputs {
        return;
    }
    let t = place.thread;
    let early = vec4f(shares[t], shares[t + 32u], shares[t + 64u], shares[t + 96u]);
    let late = vec4f(shares[t + 128u], shares[t + 160u], shares[t + 192u], shares[t + 224u]);
    let line = entry / params.cols;
    let at = params.out_offset + line / params.rows * params.out_batch + line % params.rows * params.out_row + entry % params.cols;
    var value = params.factor * dot(early + late, vec4f(1.0));
    if params.keep != 0.0 {
        value += params.keep * out[at];
    }
    out[at] = value;
}
