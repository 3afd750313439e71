// Finds the patches most like a reference.
//
// A candidate's key is its distance, with its number in the low bits. The reference's is 0. In each
// frame the window lies around the best match in the frame before, so a turn takes one frame later and
// one frame earlier. Only the least keys so far are kept, in order.

const NUMBER = MOST_CANDIDATES - 1u;
const NO_KEY = 0xffffffffu;

// Two lists. Each pass reads one and writes the other.
var<workgroup> least: array<u32, 2u * NEIGHBOURS>;
// The keys of one pass that beat the last of that list.
var<workgroup> entrants: array<u32, THREADS>;
var<workgroup> entrant_count: atomic<u32>;
// The first corner and the least key of each frame's window.
var<workgroup> origins: array<u32, MOST_FRAMES>;
var<workgroup> nearest: array<atomic<u32>, MOST_FRAMES>;

// Where the current list begins.
var<private> list: u32;

fn window_start(middle: u32, window: u32, corner_count: u32) -> u32 {
    return min(max(middle, window / 2u) - window / 2u, corner_count - window);
}

fn window_around(middle: vec2u) -> vec2u {
    return vec2u(
        window_start(middle.x, params.window_rows, params.rows + 1u - params.patch_rows),
        window_start(middle.y, params.window_columns, params.columns + 1u - params.patch_columns),
    );
}

// The row and column of a candidate within its window.
fn within_window(number: u32) -> vec2u {
    return vec2u(number / params.window_columns % params.window_rows, number % params.window_columns);
}

// Merges the entrants into the other list. A key's place is the number of keys below it.
fn merge() {
    let count = atomicLoad(&entrant_count);
    let next = NEIGHBOURS - list;
    if thread < max(count, NEIGHBOURS) {
        let keys = vec2u(least[list + thread % NEIGHBOURS], entrants[thread]);
        var ranks = vec2u(thread, 0u);
        for (var step = NEIGHBOURS / 2u; step > 0u; step /= 2u) {
            ranks.y += select(0u, step, least[list + ranks.y + step - 1u] < keys.y);
        }
        for (var other = 0u; other < count; other++) {
            ranks += vec2u(vec2u(entrants[other]) < keys);
        }
        if ranks.x < NEIGHBOURS {
            least[next + ranks.x] = keys.x;
        }
        if thread < count && ranks.y < NEIGHBOURS {
            least[next + ranks.y] = keys.y;
        }
    }
    list = next;
    workgroupBarrier();
}

// One pass over THREADS / `parts` candidates, each of whose distances `parts` threads share.
fn measure(corner: u32, number: u32, is_candidate: bool, reference: u32) {
    let width = THREADS / params.parts;
    let places = select(0u, params.cells / params.channels, is_candidate);
    var sum = 0.0;
    for (var at = thread / width; at < places; at += params.parts) {
        let step = centre[at] - guide[corner + offsets[at]];
        sum += step * step;
    }
    partials[thread] = sum;
    if thread == 0u {
        atomicStore(&entrant_count, 0u);
    }
    workgroupBarrier();
    if is_candidate && thread < width {
        for (var other = thread + width; other < THREADS; other += width) {
            sum += partials[other];
        }
        let key = select((bitcast<u32>(sum) & ~NUMBER) + NUMBER + 1u + number, 0u, corner == reference);
        atomicMin(&nearest[number / (params.window_rows * params.window_columns)], key);
        if key < least[list + NEIGHBOURS - 1u] {
            entrants[atomicAdd(&entrant_count, 1u)] = key;
        }
    }
    workgroupBarrier();
    merge();
}

fn distance_of(key: u32) -> f32 {
    return bitcast<f32>(key & ~NUMBER) + 1e-30;
}

// Writes `firsts` and `roots`, and ends in a barrier. Too few candidates are repeated.
fn search(reference: u32) {
    for (var at = thread; at < params.cells / params.channels; at += THREADS) {
        offsets[at] = place_offset(at);
        centre[at] = guide[reference + place_offset(at)];
    }
    if thread < NEIGHBOURS {
        least[thread] = NO_KEY;
    }
    if thread < MOST_FRAMES {
        atomicStore(&nearest[thread], NO_KEY);
    }
    list = 0u;
    workgroupBarrier();

    let area = params.window_rows * params.window_columns;
    let width = THREADS / params.parts;
    let frame = reference / params.columns / params.rows;
    let first_frame = window_start(frame, params.window_frames, params.frames + 1u - params.patch_frames);
    // The window's frames before the reference's, and from it on.
    let before = frame - first_frame;
    let onwards = params.window_frames - before;
    var later_start = window_around(vec2u(reference / params.columns % params.rows, reference % params.columns));
    var earlier_start = later_start;
    for (var turn = 0u; turn < max(before, onwards); turn++) {
        // The later frame's candidates come first.
        let end = select(area, 2u * area, turn < before);
        for (var first = select(area, 0u, turn < onwards); first < end; first += width) {
            let at = first + thread % width;
            let slot = select(before - 1u - turn, before + turn, at < area);
            let start = select(earlier_start, later_start, at < area);
            let origin = place_at(first_frame + slot, start.x, start.y);
            if thread < width && at < end && at % area == 0u {
                origins[slot] = origin;
            }
            let step = within_window(at);
            measure(origin + place_at(0u, step.x, step.y), slot * area + at % area, at < end, reference);
        }
        if turn > 0u && turn < onwards {
            later_start = window_around(later_start + within_window(atomicLoad(&nearest[before + turn]) & NUMBER));
        }
        if turn < before {
            earlier_start = window_around(earlier_start + within_window(atomicLoad(&nearest[before - 1u - turn]) & NUMBER));
        }
    }

    if thread < NEIGHBOURS {
        let candidates = params.window_frames * area;
        let key = least[list + thread % candidates];
        let step = within_window(key & NUMBER);
        let found = origins[(key & NUMBER) / area] + place_at(0u, step.x, step.y);
        let nearness = clamp(distance_of(least[list + (REFITS - 1u) % candidates]) / distance_of(key), 1e-30, 1.0);
        firsts[thread] = select(found, reference, key == 0u) * params.channels;
        roots[thread] = select(pow(nearness, params.falloff / 2.0), 1.0, thread < REFITS);
    }
    workgroupBarrier();
}
