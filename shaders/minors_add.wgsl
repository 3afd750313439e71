// For each group of GROUP systems, the weighted sum of their blocks, each in its place in one matrix.
//
// members: [rows]    blocks: packed square matrices    weights: [systems]
// partials: [groups, whole, whole], for the groups from system `first` on
// A thread computes one entry.

@group(0) @binding(1) var<storage, read> table: array<vec4u>;
@group(0) @binding(2) var<storage, read> members: array<u32>;
@group(0) @binding(3) var<storage, read> blocks: array<f32>;
@group(0) @binding(4) var<storage, read> weights: array<f32>;
@group(0) @binding(5) var<storage, read_write> partials: array<f32>;

// Its place among the system's members, or their number if it is none of them.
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

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    if entry >= params.len {
        return;
    }
    let line = entry / params.whole;
    let first = params.first + line / params.whole * GROUP;
    var sum = 0.0;
    for (var number = first; number < min(first + GROUP, params.systems); number++) {
        let system = table[number];
        let row = place_of(system, line % params.whole);
        if row < system.y {
            let col = place_of(system, entry % params.whole);
            if col < system.y {
                sum += weights[number] * blocks[system.x + row * system.y + col];
            }
        }
    }
    partials[entry] = sum;
}
