// Jacobi rotations on a 32 x 32 symmetric pivot A, in shared memory: A = R A R'.
//
// jobs: offset, order n, pair, first rotation    matrices, basis: [n, n] at the offset
// rotations: [pivots, 32, 32]    moved: [pivots], whether R differs from the identity
// wanted: [pivots], at its first rotation, the last sweep that a larger matrix needs
//
// A workgroup takes one pivot. A matrix of order up to 32 is swept until it is diagonal, and R is
// its basis. The pivot of a larger matrix gets one sweep, and leaves R for `jacobi_apply.wgsl`.
// A step rotates 16 disjoint pairs of indices at once, with a 2 x 2 block of A for each thread.

@group(0) @binding(1) var<storage, read> jobs: array<vec4u>;
@group(0) @binding(2) var<storage, read> wanted: array<u32>;
@group(0) @binding(3) var<storage, read_write> matrices: array<f32>;
@group(0) @binding(4) var<storage, read_write> basis: array<f32>;
@group(0) @binding(5) var<storage, read_write> rotations: array<f32>;
@group(0) @binding(6) var<storage, read_write> moved: array<u32>;

const PITCH = 33u;
const MOST_SWEEPS = 14u;
// Relative to the two diagonal entries, so that small singular values keep their digits.
const TOLERANCE = 1e-6;

var<workgroup> pivot: array<f32, 32u * PITCH>;
var<workgroup> rotation: array<f32, 32u * PITCH>;
// The sine and tan(angle / 2) of each pair's rotation.
var<workgroup> turns: array<vec2f, 16>;
var<workgroup> shared_job: vec4u;
var<workgroup> votes: atomic<u32>;
var<workgroup> verdict: u32;

fn matters(p: u32, q: u32) -> bool {
    let scale = sqrt(abs(pivot[p * PITCH + p])) * sqrt(abs(pivot[q * PITCH + q]));
    return abs(pivot[p * PITCH + q]) > max(TOLERANCE * scale, 1e-35);
}

// Whether any pair still needs a rotation; `across` asks only about pairs that span both blocks.
// The result is uniform, and the call ends in a barrier.
fn unsettled(thread: u32, across: bool) -> bool {
    let p = thread / 16u;
    let q = thread % 16u;
    if matters(p, q + 16u) || (!across && p < q && (matters(p, q) || matters(p + 16u, q + 16u))) {
        atomicStore(&votes, 1u);
    }
    workgroupBarrier();
    if thread == 0u {
        verdict = atomicExchange(&votes, 0u);
    }
    return workgroupUniformLoad(&verdict) == 1u;
}

fn turn_for(pair: vec2u) -> vec2f {
    if !matters(pair.x, pair.y) {
        return vec2f();
    }
    return turn_clearing(pivot[pair.x * PITCH + pair.y], pivot[pair.x * (PITCH + 1u)], pivot[pair.y * (PITCH + 1u)]);
}

fn pair_at(players: u32, step: u32, which: u32, across: bool) -> vec2u {
    return select(pairing(players, step, which), vec2u(which, 16u + (which + step) % 16u), across);
}

fn sweep(thread: u32, players: u32, across: bool) {
    let i = thread / 16u;
    let j = thread % 16u;
    for (var step = 0u; step < select(players - 1u, 16u, across); step++) {
        let rows = pair_at(players, step, i, across) * PITCH;
        let cols = pair_at(players, step, j, across);
        if 2u * thread < players {
            turns[thread] = turn_for(cols);
        }
        workgroupBarrier();
        if 2u * max(i, j) < players {
            let at = rows.xxyy + cols.xyxy;
            let by_rows = transpose(rotate(vec2f(pivot[at.x], pivot[at.y]), vec2f(pivot[at.z], pivot[at.w]), turns[i]));
            let block = rotate(by_rows[0], by_rows[1], turns[j]);
            let cleared = i == j && turns[i].x != 0.0;
            pivot[at.x] = block[0].x;
            pivot[at.y] = select(block[1].x, 0.0, cleared);
            pivot[at.z] = select(block[0].y, 0.0, cleared);
            pivot[at.w] = block[1].y;
            let turned = rotate(vec2f(rotation[at.x], rotation[at.y]), vec2f(rotation[at.z], rotation[at.w]), turns[i]);
            rotation[at.x] = turned[0].x;
            rotation[at.y] = turned[0].y;
            rotation[at.z] = turned[1].x;
            rotation[at.w] = turned[1].y;
        }
        workgroupBarrier();
    }
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let number = workgroup_of(place);
    if place.thread == 0u {
        let listed = jobs[number];
        shared_job = listed;
        verdict = u32(listed.y > 32u && wanted[listed.w] < params.sweep);
        atomicStore(&votes, 0u);
    }
    let job = workgroupUniformLoad(&shared_job);
    let n = job.y;
    let whole = n <= 32u;
    // A larger matrix that needs no more sweeps.
    if workgroupUniformLoad(&verdict) == 1u {
        if place.thread == 0u {
            moved[number] = 0u;
        }
        return;
    }
    let blocks = pivot_blocks(n, job.z);
    let lane = place.thread % 32u;
    let col = index_in(blocks, lane);
    for (var line = place.thread / 32u; line < 32u; line += 8u) {
        let row = index_in(blocks, line);
        var value = 0.0;
        if max(row, col) < n {
            value = matrices[job.x + row * n + col];
        }
        pivot[line * PITCH + lane] = value;
        rotation[line * PITCH + lane] = f32(line == lane);
    }
    workgroupBarrier();

    // Pairs within a block need a turn only once in a sweep of the whole matrix.
    let across = !whole && params.round % (blocks_in(n) - 1u) != 0u;
    var sweeps = 0u;
    while sweeps < select(1u, MOST_SWEEPS, whole) {
        if !unsettled(place.thread, across) {
            break;
        }
        sweep(place.thread, min(n + n % 2u, 32u), across);
        sweeps++;
    }

    if !whole && place.thread == 0u {
        moved[number] = sweeps;
    }
    if !whole && sweeps == 0u {
        return;
    }
    for (var line = place.thread / 32u; line < 32u; line += 8u) {
        let row = index_in(blocks, line);
        if max(row, col) < n {
            matrices[job.x + row * n + col] = pivot[min(line, lane) * PITCH + max(line, lane)];
            if whole {
                basis[job.x + row * n + col] = rotation[line * PITCH + lane];
            }
        }
        if !whole {
            rotations[number * 1024u + line * 32u + lane] = rotation[line * PITCH + lane];
        }
    }
}
