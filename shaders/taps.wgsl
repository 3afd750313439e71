// out[i, t] = source[i, t] - sum over l of taps[l, i] * source[i, t - lags[l]], where t is at least the
// longest lag, and otherwise source[i, t]. Or the ADJOINT of that.
//
// source, out: [series, times]    taps: [count, series]. A thread computes one entry.

@group(0) @binding(1) var<storage, read> lags: array<u32>;
@group(0) @binding(2) var<storage, read> taps: array<f32>;
@group(0) @binding(3) var<storage, read> source: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    let series = entry / params.times;
    if series >= params.series {
        return;
    }
    var sum = source[entry];
    for (var at = 0u; at < params.count; at++) {
        let lag = lags[at];
        let later = entry % params.times + ADJOINT * lag;
        if later >= params.reach && later < params.times {
            sum -= taps[at * params.series + series] * source[select(entry - lag, entry + lag, ADJOINT == 1u)];
        }
    }
    out[entry] = sum;
}
