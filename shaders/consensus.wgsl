// The ADMM data step of completion, and the reflection of up to four states Z_n:
//
//   W = fit_cells(sum step_n Z_n / sum step_n)       Z_n = W - rescale (Z_n - W)
//
// It sums step_n (W - previous W)^2 and step_n (Z_n - W)^2. With more than four states the host
// finds W first and binds it in place of the means (GIVEN), and the LAST pass stores it.
//
// means, counts, estimate, states: [len]    partials: [workgroups] pairs
// A workgroup strides over the arrays, four entries to a thread, and leaves one pair of sums.

@group(0) @binding(1) var<storage, read> means: array<vec4u>;
@group(0) @binding(2) var<storage, read> counts: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> estimate: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> state0: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> state1: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> state2: array<vec4f>;
@group(0) @binding(7) var<storage, read_write> state3: array<vec4f>;
@group(0) @binding(8) var<storage, read_write> partials: array<vec2f>;

@compute @workgroup_size(256)
fn main(place: Place) {
    // The step of an absent state is 0.
    let steps = vec4f(params.step0, params.step1, params.step2, params.step3);
    var sums = vec2f();
    for (var at = thread_of(place); 4u * at < params.len; at += 256u * params.workgroups) {
        var z = mat4x4f(state0[at], vec4f(), vec4f(), vec4f());
        if STATES > 1u { z[1] = state1[at]; }
        if STATES > 2u { z[2] = state2[at]; }
        if STATES > 3u { z[3] = state3[at]; }

        var w = bitcast<vec4f>(means[at]);
        if GIVEN == 0u {
            var count = vec4f(1.0);
            if COUNTED == 1u { count = counts[at]; }
            w = fit_cells(z * (steps / params.total_step), means[at], count, params.pull_step, params.limit);
        }
        let m = z - mat4x4f(w, w, w, w);
        state0[at] = w - params.rescale * m[0];
        if STATES > 1u { state1[at] = w - params.rescale * m[1]; }
        if STATES > 2u { state2[at] = w - params.rescale * m[2]; }
        if STATES > 3u { state3[at] = w - params.rescale * m[3]; }

        let moved = w - estimate[at];
        if LAST == 1u { estimate[at] = w; }
        let spread = mat4x4f(m[0] * m[0], m[1] * m[1], m[2] * m[2], m[3] * m[3]) * steps;
        let valid = within(at, params.len);
        sums += vec2f(dot(steps, vec4f(1.0)) * total_of(moved * moved, valid), total_of(spread, valid));
    }
    let total = workgroup_sum(place.thread, sums);
    if place.thread == 0u {
        partials[workgroup_of(place)] = total;
    }
}
