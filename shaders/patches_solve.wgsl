// A workgroup refits one patch of a group from its own observations, and adds its steps to the sums.
//
// With X the group's spread at the observed cells, less the patch's own column r, its code is
// X' (X X' + ridge)^-1 r, or with more cells than neighbours (X' X + ridge)^-1 X' r. A thread has one
// row of the system, which is solved through L D L'.

@group(0) @binding(2) var<storage, read> groups: array<u32>;
@group(0) @binding(3) var<storage, read> estimate: array<f32>;
@group(0) @binding(4) var<storage, read_write> sums: array<atomic<i32>>;
@group(0) @binding(5) var<storage, read_write> weights: array<atomic<u32>>;

const CELLS_A_THREAD = MOST_CELLS / NEIGHBOURS;
// The terms of the Gram matrix that are staged at a time.
const DEPTH = 16u;

var<workgroup> triangle: array<f32, NEIGHBOURS * (NEIGHBOURS + 1u) / 2u>;
var<workgroup> staged: array<mat4x4f, NEIGHBOURS>;
// The numbers of the observed cells.
var<workgroup> seen: array<u32, MOST_CELLS>;
var<workgroup> counts: array<u32, NEIGHBOURS>;
var<workgroup> seen_count: u32;
// Each patch's first cell, and the root of its weight.
var<workgroup> firsts: array<u32, NEIGHBOURS>;
var<workgroup> roots: array<f32, NEIGHBOURS>;
// One over D.
var<workgroup> gains: array<f32, NEIGHBOURS>;
var<workgroup> side: array<f32, NEIGHBOURS>;
var<workgroup> code: array<f32, NEIGHBOURS>;

var<private> thread: u32;
var<private> base: u32;
var<private> refit: u32;

struct Cell {
    offset: u32,
    mean: f32,
}

fn cell_of(number: u32) -> Cell {
    return Cell(cell_offset(number), bitcast<f32>(groups[base + MEANS_AT + number]));
}

fn spread(cell: Cell, neighbour: u32) -> f32 {
    return (estimate[firsts[neighbour] + cell.offset] - cell.mean) * roots[neighbour];
}

fn at(row: u32, column: u32) -> u32 {
    return row * (row + 1u) / 2u + column;
}

// Lists the observed cells, and returns how many there are.
fn list_seen() -> u32 {
    let first = thread * CELLS_A_THREAD;
    var flags = 0u;
    for (var number = first; number < min(first + CELLS_A_THREAD, params.cells); number++) {
        flags |= u32(is_observed(firsts[refit] + cell_offset(number))) << (number - first);
    }
    counts[thread] = countOneBits(flags);
    workgroupBarrier();
    var next = 0u;
    for (var other = 0u; other < thread; other++) {
        next += counts[other];
    }
    for (; flags != 0u; flags &= flags - 1u) {
        seen[next] = first + firstTrailingBit(flags);
        next++;
    }
    if thread == NEIGHBOURS - 1u {
        seen_count = next;
    }
    return workgroupUniformLoad(&seen_count);
}

// Fills the triangle with X X' or X' X, and returns this thread's entry of the right side.
fn form_system(count: u32) -> f32 {
    let by_cells = count <= NEIGHBOURS;
    let order = min(count, NEIGHBOURS);
    let own_cell = cell_of(seen[min(thread, count - 1u)]);
    for (var column = 0u; column <= thread; column++) {
        triangle[at(thread, column)] = 0.0;
    }
    var right = select(0.0, spread(own_cell, refit), by_cells);
    for (var first = 0u; first < max(count, NEIGHBOURS); first += DEPTH) {
        var values: array<f32, DEPTH>;
        for (var step = 0u; step < DEPTH; step++) {
            let term = first + step;
            var value = 0.0;
            if by_cells {
                value = select(spread(own_cell, term), 0.0, term == refit);
            } else if term < count && thread != refit {
                let cell = cell_of(seen[term]);
                value = spread(cell, thread);
                right += value * spread(cell, refit);
            }
            values[step] = value;
        }
        // Some compilers cannot store into a vector at a varying index.
        let own = mat4x4f(
            values[0], values[1], values[2], values[3], values[4], values[5], values[6], values[7],
            values[8], values[9], values[10], values[11], values[12], values[13], values[14], values[15],
        );
        staged[thread] = own;
        workgroupBarrier();
        for (var column = 0u; column <= thread && thread < order; column++) {
            let other = staged[column];
            triangle[at(thread, column)] += dot(own[0], other[0]) + dot(own[1], other[1]) + dot(own[2], other[2]) + dot(own[3], other[3]);
        }
        workgroupBarrier();
    }
    return right;
}

// Leaves the solution in `side`. Each step writes only a column that no thread has read yet.
fn solve(order: u32, right: f32) {
    let ridge = bitcast<f32>(groups[base + RIDGE_AT]);
    var own = right;
    for (var column = 0u; column < order; column++) {
        if column <= thread && thread < order {
            var entry = triangle[at(thread, column)];
            var carried = 0.0;
            for (var inner = 0u; inner < column; inner++) {
                let scaled = triangle[at(column, inner)] * gains[inner];
                entry -= scaled * triangle[at(thread, inner)];
                carried += scaled * code[inner];
            }
            triangle[at(thread, column)] = entry;
            if thread == column {
                own -= carried;
                code[column] = own;
                gains[column] = 1.0 / (max(entry, 0.0) + ridge);
            }
        }
        workgroupBarrier();
    }
    for (var left = order; left > 0u; left--) {
        let row = left - 1u;
        if thread == row {
            side[row] = own * gains[row];
        }
        workgroupBarrier();
        if thread < row {
            own -= triangle[at(row, thread)] * side[row];
        }
    }
}

@compute @workgroup_size(NEIGHBOURS)
fn main(place: Place) {
    thread = place.thread;
    let present = workgroup_of(place) < params.count * REFITS;
    base = min(workgroup_of(place) / REFITS, params.count - 1u) * params.stride;
    refit = workgroup_of(place) % REFITS;
    firsts[thread] = groups[base + thread] * params.channels;
    roots[thread] = bitcast<f32>(groups[base + ROOTS_AT + thread]);
    workgroupBarrier();

    let listed = list_seen();
    let has_gaps = present && listed < params.cells;
    // With nothing to do it takes the shortest way to the end, since some compilers refuse a return here.
    let count = select(0u, listed, has_gaps);
    var right = 0.0;
    if count > 0u {
        right = form_system(count);
    }
    solve(min(count, NEIGHBOURS), right);

    var own = select(0.0, side[thread], count > NEIGHBOURS);
    for (var row = 0u; row < select(0u, count, count <= NEIGHBOURS); row++) {
        own += side[row] * spread(cell_of(seen[row]), thread);
    }
    // The -1 takes away the patch as it is, which leaves its step.
    code[thread] = select(own, -1.0, thread == refit);
    workgroupBarrier();

    let units = max(round(bitcast<f32>(groups[base + WEIGHT_AT]) * WEIGHT_UNIT), 1.0);
    for (var number = thread; number < params.cells && has_gaps; number += NEIGHBOURS) {
        let cell = cell_of(number);
        let target_cell = firsts[refit] + cell.offset;
        if number % params.channels == 0u {
            atomicAdd(&weights[target_cell / params.channels], u32(units));
        }
        if !is_observed(target_cell) {
            var step = 0.0;
            for (var neighbour = 0u; neighbour < NEIGHBOURS; neighbour++) {
                step += code[neighbour] * spread(cell, neighbour);
            }
            step = clamp(step * units / WEIGHT_UNIT, -LONGEST_STEP, LONGEST_STEP);
            atomicAdd(&sums[target_cell], i32(round(step * STEP_UNIT)));
        }
    }
}
