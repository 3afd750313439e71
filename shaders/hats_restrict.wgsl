// The sum of the cells' values under each hat, weighted by its height there.
//
// starts: [levels + 1]    centres, out: [hats]    in_line, values: [cells]
// Each of the first `narrow` hats takes one thread, and each wider one a workgroup.

@group(0) @binding(1) var<storage, read> starts: array<u32>;
@group(0) @binding(2) var<storage, read> centres: array<u32>;
@group(0) @binding(3) var<storage, read> in_line: array<u32>;
@group(0) @binding(4) var<storage, read> values: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;

// Sums every `step`th cell under the hat, starting from cell number `first`.
fn weighted_sum(hat: u32, first: u32, step: u32) -> f32 {
    var half_width = 1u;
    for (var level = 1u; level < params.levels && starts[level] <= hat; level++) {
        half_width *= 2u;
    }
    let foot = centres[hat] - half_width;
    var sum = 0.0;
    for (var at = first + 1u; at < 2u * half_width; at += step) {
        sum += f32(min(at, 2u * half_width - at)) * values[in_line[foot + at]];
    }
    return sum / f32(half_width);
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let narrow_workgroups = (params.narrow + 255u) / 256u;
    if workgroup_of(place) < narrow_workgroups {
        if thread_of(place) < params.narrow {
            out[thread_of(place)] = weighted_sum(thread_of(place), 0u, 1u);
        }
        return;
    }
    let hat = params.narrow + workgroup_of(place) - narrow_workgroups;
    let total = workgroup_sum(place.thread, vec2f(weighted_sum(hat, place.thread, 256u), 0.0));
    if place.thread == 0u {
        out[hat] = total.x;
    }
}
