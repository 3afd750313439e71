// For each group of GROUP systems, the weighted sum of their blocks, each in its place in one matrix.
//
// members: [rows]    blocks: packed square matrices    weights: [systems]
// partials: [groups, whole, whole], for the groups from system `first` on
// A workgroup sums up to SPAN entries of one row. It finds the systems that have the row, and adds their
// entries one system after another, so that the sums have a fixed order.

@group(0) @binding(1) var<storage, read> table: array<vec4u>;
@group(0) @binding(2) var<storage, read> members: array<u32>;
@group(0) @binding(3) var<storage, read> blocks: array<f32>;
@group(0) @binding(4) var<storage, read> weights: array<f32>;
@group(0) @binding(5) var<storage, read_write> partials: array<f32>;

const THREADS = 64u;

var<workgroup> sums: array<f32, SPAN>;
// A bit for each system that has the row, and the row's place in that system.
var<workgroup> hits: array<atomic<u32>, GROUP / 32u>;
var<workgroup> rows: array<u32, GROUP>;
var<workgroup> word_of_hits: u32;

// Returns the member's position in the system, or the system's order if it is not a member.
fn place_of(system: vec4u, member: u32) -> u32 {
    var low = 0u;
    var high = system.y;
    while low < high {
        let middle = (low + high) / 2u;
        let found = members[system.z + middle];
        if found == member {
            return middle;
        }
        low = select(low, middle + 1u, found < member);
        high = select(middle, high, found < member);
    }
    return system.y;
}

@compute @workgroup_size(THREADS)
fn main(place: Place) {
    let spans = (params.whole + SPAN - 1u) / SPAN;
    let line = workgroup_of(place) / spans;
    let first_col = workgroup_of(place) % spans * SPAN;
    let width = min(SPAN, params.whole - first_col);
    let first = params.first + line / params.whole * GROUP;
    for (var at = place.thread; at < width; at += THREADS) {
        sums[at] = 0.0;
    }
    if place.thread < GROUP / 32u {
        atomicStore(&hits[place.thread], 0u);
    }
    workgroupBarrier();
    for (var at = place.thread; at < min(GROUP, params.systems - first); at += THREADS) {
        let system = table[first + at];
        rows[at] = place_of(system, line % params.whole);
        if rows[at] < system.y {
            atomicOr(&hits[at / 32u], 1u << (at % 32u));
        }
    }
    workgroupBarrier();

    for (var word = 0u; word < GROUP / 32u; word++) {
        if place.thread == 0u {
            word_of_hits = atomicLoad(&hits[word]);
        }
        for (var bits = workgroupUniformLoad(&word_of_hits); bits != 0u; bits &= bits - 1u) {
            let at = 32u * word + firstTrailingBit(bits);
            let system = table[first + at];
            for (var col = place.thread; col < system.y; col += THREADS) {
                // A column before the span wraps round to a large number.
                let to = members[system.z + col] - first_col;
                if to < width {
                    sums[to] += weights[first + at] * blocks[system.x + rows[at] * system.y + col];
                }
            }
            workgroupBarrier();
        }
    }
    for (var at = place.thread; at < width; at += THREADS) {
        partials[line * params.whole + first_col + at] = sums[at];
    }
}
