// Applies a round's rotations outside the pivots: A_ij = R_i A_ij R_j', and V_i = R_i V_i.
//
// jobs: offset, order n, first rotation, and (pair i << 16 | column j)
// rotations: [pivots, 32, 32]    moved: [pivots]    matrices, basis: [n, n] at the offset
//
// A workgroup takes one 32 x 32 tile: of the matrix, with its mirror image, when j is a pair, and
// otherwise of the basis. No two workgroups touch the same entry.

@group(0) @binding(1) var<storage, read> jobs: array<vec4u>;
@group(0) @binding(2) var<storage, read> rotations: array<f32>;
@group(0) @binding(3) var<storage, read> moved: array<u32>;
@group(0) @binding(4) var<storage, read_write> matrices: array<f32>;
@group(0) @binding(5) var<storage, read_write> basis: array<f32>;

const PITCH = 33u;

var<workgroup> tile: array<f32, 32u * PITCH>;
// Entry 32 q + k holds rows 4 q to 4 q + 3 of a rotation's column k.
var<workgroup> turns: array<array<vec4f, 256>, 2>;
var<workgroup> shared_job: vec4u;
var<workgroup> shared_idle: u32;

// Whether no rotation touches the job's tile, and it is not a basis that has yet to be written.
fn is_idle(job: vec4u) -> bool {
    let j = job.w & 0xffffu;
    let rows_stay = moved[job.z + (job.w >> 16u)] == 0u;
    if j >= blocks_in(job.y) / 2u {
        return rows_stay && params.from_identity == 0u;
    }
    return rows_stay && moved[job.z + j] == 0u;
}

// Four rows of one column of a rotation.
fn load_turn(pivot: u32, first_row: u32, col: u32) -> vec4f {
    if moved[pivot] == 0u {
        return vec4f(first_row + vec4u(0u, 1u, 2u, 3u) == vec4u(col));
    }
    let at = pivot * 1024u + first_row * 32u + col;
    return vec4f(rotations[at], rotations[at + 32u], rotations[at + 64u], rotations[at + 96u]);
}

// Four rows of a rotation, times the line of the tile that starts at `start`.
fn turned(which: u32, quad: u32, start: u32, stride: u32) -> vec4f {
    var sum = vec4f();
    for (var k = 0u; k < 32u; k += 4u) {
        let at = start + k * stride;
        let line = vec4f(tile[at], tile[at + stride], tile[at + 2u * stride], tile[at + 3u * stride]);
        let t = quad * 32u + k;
        sum += mat4x4f(turns[which][t], turns[which][t + 1u], turns[which][t + 2u], turns[which][t + 3u]) * line;
    }
    return sum;
}

@compute @workgroup_size(256)
fn main(place: Place) {
    if place.thread == 0u {
        let listed = jobs[workgroup_of(place)];
        shared_job = listed;
        shared_idle = u32(is_idle(listed));
    }
    // The branches below hold barriers, so a compiler must know that these are uniform.
    let job = workgroupUniformLoad(&shared_job);
    if workgroupUniformLoad(&shared_idle) == 1u {
        return;
    }
    let n = job.y;
    let i = job.w >> 16u;
    let j = job.w & 0xffffu;
    let pairs = blocks_in(n) / 2u;
    let of_basis = j >= pairs;
    let from_identity = of_basis && params.from_identity == 1u;
    let row_blocks = pivot_blocks(n, i);
    let col_blocks = select(pivot_blocks(n, j), 2u * (j - pairs) + vec2u(0u, 1u), of_basis);
    let lane = place.thread % 32u;
    let quad = place.thread / 32u;
    let col = index_in(col_blocks, lane);

    turns[0][place.thread] = load_turn(job.z + i, 4u * quad, lane);
    if !of_basis {
        turns[1][place.thread] = load_turn(job.z + j, 4u * quad, lane);
    }
    for (var line = 4u * quad; line < 4u * quad + 4u; line++) {
        let row = index_in(row_blocks, line);
        var value = f32(from_identity && row == col);
        if max(row, col) < n && !from_identity {
            if of_basis {
                value = basis[job.x + row * n + col];
            } else {
                value = matrices[job.x + row * n + col];
            }
        }
        tile[line * PITCH + lane] = value;
    }
    workgroupBarrier();
    let by_rows = turned(0u, quad, lane, PITCH);
    if of_basis {
        for (var line = 0u; line < 4u; line++) {
            let row = index_in(row_blocks, 4u * quad + line);
            if max(row, col) < n {
                basis[job.x + row * n + col] = by_rows[line];
            }
        }
        return;
    }

    workgroupBarrier();
    for (var line = 0u; line < 4u; line++) {
        tile[(4u * quad + line) * PITCH + lane] = by_rows[line];
    }
    workgroupBarrier();
    // This thread now has four columns of the row `lane`.
    let both = turned(1u, quad, lane * PITCH, 1u);
    let row = index_in(row_blocks, lane);
    for (var line = 0u; line < 4u; line++) {
        let across = index_in(col_blocks, 4u * quad + line);
        if max(row, across) < n {
            matrices[job.x + across * n + row] = both[line];
            matrices[job.x + row * n + across] = both[line];
        }
    }
}
