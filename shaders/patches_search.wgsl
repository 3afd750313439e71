// A workgroup finds the patches most like one reference, and writes their group.
//
// A candidate's key is its distance, with its number in the low bits. The reference's is 0. In each
// frame the window lies around the best match in the frame before, going outwards.

@group(0) @binding(1) var<storage, read> references: array<u32>;
@group(0) @binding(2) var<storage, read> guide: array<f32>;
@group(0) @binding(3) var<storage, read> estimate: array<f32>;
@group(0) @binding(4) var<storage, read_write> groups: array<u32>;

const NUMBER = MOST_CANDIDATES - 1u;
const NO_KEY = 0xffffffffu;

var<workgroup> keys: array<u32, MOST_CANDIDATES>;
// Of the reference's places.
var<workgroup> offsets: array<u32, MOST_CELLS>;
var<workgroup> own_guide: array<f32, MOST_CELLS>;
// Of each frame's window.
var<workgroup> origins: array<u32, MOST_FRAMES>;
var<workgroup> nearest: array<atomic<u32>, MOST_FRAMES>;
var<workgroup> corners: array<u32, NEIGHBOURS>;
var<workgroup> shares: array<f32, NEIGHBOURS>;
var<workgroup> squares: array<f32, NEIGHBOURS>;

fn window_start(centre: u32, window: u32, corner_count: u32) -> u32 {
    return min(max(centre, window / 2u) - window / 2u, corner_count - window);
}

fn key_of(corner: u32, number: u32) -> u32 {
    var sum = 0.0;
    for (var at = 0u; at < params.cells / params.channels; at++) {
        let step = own_guide[at] - guide[corner + offsets[at]];
        sum += step * step;
    }
    return (bitcast<u32>(sum) & ~NUMBER) + NUMBER + 1u + number;
}

fn measure(thread: u32, reference: u32) {
    let area = params.window_rows * params.window_columns;
    let own_frame = reference / params.columns / params.rows;
    let home = vec2u(reference / params.columns % params.rows, reference % params.columns);
    let first = window_start(own_frame, params.window_frames, params.frames + 1u - params.patch_frames);
    let onwards = first + params.window_frames - own_frame;
    var centre = home;
    for (var turn = 0u; turn < params.window_frames; turn++) {
        let slot = select(params.window_frames - 1u - turn, own_frame - first + turn, turn < onwards);
        centre = select(centre, home, turn == onwards);
        let start = vec2u(
            window_start(centre.x, params.window_rows, params.rows + 1u - params.patch_rows),
            window_start(centre.y, params.window_columns, params.columns + 1u - params.patch_columns),
        );
        let origin = place_at(first + slot, start.x, start.y);
        if thread == 0u {
            origins[slot] = origin;
        }
        for (var at = thread; at < area; at += NEIGHBOURS) {
            let corner = origin + place_at(0u, at / params.window_columns, at % params.window_columns);
            let key = select(key_of(corner, slot * area + at), 0u, corner == reference);
            keys[slot * area + at] = key;
            atomicMin(&nearest[slot], key);
        }
        workgroupBarrier();
        let best = (atomicLoad(&nearest[slot]) & NUMBER) % area;
        centre = select(start + vec2u(best / params.window_columns, best % params.window_columns), home, turn == 0u);
    }
}

// Bitonic, over a power of two.
fn sort(thread: u32, len: u32) {
    for (var run = 2u; run <= len; run *= 2u) {
        for (var gap = run / 2u; gap > 0u; gap /= 2u) {
            for (var pair = thread; pair < len / 2u; pair += NEIGHBOURS) {
                let low = 2u * pair - (pair & (gap - 1u));
                let both = vec2u(keys[low], keys[low + gap]);
                if (both.x > both.y) == ((low & run) == 0u) {
                    keys[low] = both.y;
                    keys[low + gap] = both.x;
                }
            }
            workgroupBarrier();
        }
    }
}

fn distance_of(key: u32) -> f32 {
    return bitcast<f32>(key & ~NUMBER) + 1e-30;
}

@compute @workgroup_size(NEIGHBOURS)
fn main(place: Place) {
    let thread = place.thread;
    // A spare workgroup keeps in step, and writes nothing.
    let present = workgroup_of(place) < params.count;
    let group = min(workgroup_of(place), params.count - 1u);
    let reference = references[params.first + group];
    let base = group * params.stride;
    let area = params.window_rows * params.window_columns;
    let candidates = params.window_frames * area;
    let len = 2u << firstLeadingBit(max(candidates, 2u) - 1u);

    for (var at = thread; at < params.cells / params.channels; at += NEIGHBOURS) {
        offsets[at] = place_offset(at);
        own_guide[at] = guide[reference + place_offset(at)];
    }
    for (var at = candidates + thread; at < len; at += NEIGHBOURS) {
        keys[at] = NO_KEY;
    }
    for (var at = thread; at < MOST_FRAMES; at += NEIGHBOURS) {
        atomicStore(&nearest[at], NO_KEY);
    }
    workgroupBarrier();
    measure(thread, reference);
    sort(thread, len);

    let key = keys[thread % candidates];
    let number = key & NUMBER;
    let found = origins[number / area] + place_at(0u, number % area / params.window_columns, number % params.window_columns);
    let nearness = clamp(distance_of(keys[(REFITS - 1u) % candidates]) / distance_of(key), 1e-30, 1.0);
    let root = select(pow(nearness, params.falloff / 2.0), 1.0, thread < REFITS);
    corners[thread] = select(found, reference, key == 0u);
    shares[thread] = root * root;
    workgroupBarrier();

    var total = 0.0;
    for (var other = 0u; other < NEIGHBOURS; other++) {
        total += shares[other];
    }
    var own_squares = 0.0;
    for (var cell = thread; cell < params.cells; cell += NEIGHBOURS) {
        // Sums from the reference's value keep a small spread beside a large mean.
        let offset = cell_offset(cell);
        let own = estimate[reference * params.channels + offset];
        var sums = vec2f();
        for (var other = 0u; other < NEIGHBOURS; other++) {
            let step = estimate[corners[other] * params.channels + offset] - own;
            sums += shares[other] * step * vec2f(1.0, step);
        }
        own_squares += max(sums.y - sums.x * sums.x / total, 0.0);
        if present {
            groups[base + MEANS_AT + cell] = bitcast<u32>(own + sums.x / total);
        }
    }
    squares[thread] = own_squares;
    workgroupBarrier();

    if present {
        groups[base + thread] = corners[thread];
        groups[base + ROOTS_AT + thread] = bitcast<u32>(root);
    }
    if present && thread == 0u {
        var variance = 0.0;
        for (var other = 0u; other < NEIGHBOURS; other++) {
            variance += squares[other] / (f32(params.cells) * total);
        }
        let share = params.noise_share + params.least_ridge * f32(params.cells);
        groups[base + RIDGE_AT] = bitcast<u32>(total * (params.noise + share * variance));
        groups[base + WEIGHT_AT] = bitcast<u32>(pow(params.noise / (params.noise + variance), params.weight_power));
    }
}
