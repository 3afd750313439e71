// A workgroup finds the group of one reference patch, refits its nearest patches from their own
// observations, and adds their steps to the sums.
//
// references: [workgroups]    guide, weights: [places]    estimate, sums: [places, channels]
// The division of the threads takes 64 NEIGHBOURS and 16 REFITS.

@group(0) @binding(5) var<storage, read_write> sums: array<atomic<i32>>;
@group(0) @binding(6) var<storage, read_write> weights: array<atomic<u32>>;

const_assert NEIGHBOURS == 64u && REFITS == 16u && MOST_CELLS <= 32u * WORDS;

var<workgroup> reference_corner: u32;

// Writes `offsets` and `centre` for the cells, and ends in a barrier. Returns the mean variance of a cell,
// and the neighbours' total weight.
fn measure_group() -> vec2f {
    var total = 0.0;
    for (var neighbour = 0u; neighbour < NEIGHBOURS; neighbour++) {
        total += roots[neighbour] * roots[neighbour];
    }
    var squares = 0.0;
    for (var cell = thread; cell < params.cells; cell += THREADS) {
        // Sums from the reference's value keep a small spread beside a large mean.
        let offset = place_offset(cell / params.channels) * params.channels + cell % params.channels;
        let value = estimate[firsts[0] + offset];
        var moments = vec2f();
        for (var neighbour = 0u; neighbour < NEIGHBOURS; neighbour++) {
            let step = estimate[firsts[neighbour] + offset] - value;
            moments += roots[neighbour] * roots[neighbour] * step * vec2f(1.0, step);
        }
        squares += max(moments.y - moments.x * moments.x / total, 0.0);
        offsets[cell] = offset;
        centre[cell] = value + moments.x / total;
    }
    partials[thread] = squares;
    for (var width = THREADS / 2u; width > 0u; width /= 2u) {
        workgroupBarrier();
        if thread < width {
            partials[thread] += partials[thread + width];
        }
    }
    workgroupBarrier();
    return vec2f(partials[0] / (f32(params.cells) * total), total);
}

// Writes `flags` and `counts`, and ends in a barrier.
fn find_observations() {
    var bits = 0u;
    for (var cell = thread % WORDS; cell < params.cells; cell += WORDS) {
        bits |= u32(is_observed(firsts[thread / WORDS] + offsets[cell])) << (cell / WORDS);
    }
    flags[thread] = bits;
    workgroupBarrier();
    if thread < REFITS {
        var count = 0u;
        for (var word = 0u; word < WORDS; word++) {
            count += countOneBits(flags[thread * WORDS + word]);
        }
        counts[thread] = count;
    }
    workgroupBarrier();
}

// `steps` are those of every fourth refit from the `first`.
fn add_steps(cell: u32, first: u32, steps: vec4f, units: f32) {
    var scaled = vec4i(round(clamp(steps * (units / WEIGHT_UNIT), vec4f(-LONGEST_STEP), vec4f(LONGEST_STEP)) * STEP_UNIT));
    for (var refit = first; refit < REFITS; refit += 4u) {
        let at = firsts[refit] + offsets[cell];
        if cell % params.channels == 0u && counts[refit] < params.cells {
            atomicAdd(&weights[at / params.channels], u32(units));
        }
        if ((flags[refit * WORDS + cell % WORDS] >> (cell / WORDS)) & 1u) == 0u {
            atomicAdd(&sums[at], scaled.x);
        }
        scaled = scaled.yzwx;
    }
}

@compute @workgroup_size(THREADS)
fn main(place: Place) {
    thread = place.thread;
    if thread == 0u {
        reference_corner = references[workgroup_of(place)];
    }
    search(workgroupUniformLoad(&reference_corner));
    let moments = measure_group();
    let ridge = moments.y * (params.noise + (params.noise_share + params.least_ridge * f32(params.cells)) * moments.x);
    let weight = pow(params.noise / (params.noise + moments.x), params.weight_power);
    find_observations();

    var entries = vec4f();
    for (var first = 0u; first < REFITS; first += 4u) {
        entries = vec4f(entries.yzw, solve_four(first, ridge));
    }
    staged[thread] = entries;
    workgroupBarrier();

    // The steps are the spread times the codes, so one load of a neighbour serves every refit.
    let units = max(round(weight * WEIGHT_UNIT), 1.0);
    for (var cell = thread; cell < params.cells; cell += THREADS) {
        var steps = mat4x4f();
        for (var at = 0u; at < NEIGHBOURS; at++) {
            let codes = mat4x4f(staged[at], staged[at + NEIGHBOURS], staged[at + 2u * NEIGHBOURS], staged[at + 3u * NEIGHBOURS]);
            steps += codes * spread(cell, at);
        }
        add_steps(cell, 0u, steps[0], units);
        add_steps(cell, 1u, steps[1], units);
        add_steps(cell, 2u, steps[2], units);
        add_steps(cell, 3u, steps[3], units);
    }
}
