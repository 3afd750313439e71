// The SVD of a small wide matrix, by one-sided Jacobi rotations of [A | I], which end as
// [diag(s) V' | U'].
//
// batch, right: [count, n, m]    left: [count, n, n]    values: [count, n], descending
//
// A workgroup takes one matrix, of up to ROWS by COLS. A team of LANES threads keeps two neighbouring
// rows in registers. It rotates them, swaps them, and trades one with the next team, so that steps
// alternate between the pairs (0, 1), (2, 3)... and (1, 2), (3, 4)... In n steps of this odd-even
// ordering every row meets every other.

@group(0) @binding(1) var<storage, read> batch: array<f32>;
@group(0) @binding(2) var<storage, read_write> left: array<f32>;
@group(0) @binding(3) var<storage, read_write> values: array<f32>;
@group(0) @binding(4) var<storage, read_write> right: array<f32>;

const LANES = COLS / 8u;
const THREADS = ROWS / 2u * LANES;
const MOST_SWEEPS = 24u;
// The cosine between two rows from which they are rotated, and from which another sweep follows.
const WORTH_TURNING = 2e-7;
const UNSETTLED = 4e-6;
// A row whose square has cancelled to less has no direction left, and is given noise for one.
const LOST = 1e-22;

var<workgroup> traded: array<vec4f, 4u * THREADS>;
// Each thread's share of its pair's two squares and inner product.
var<workgroup> shares: array<vec4f, THREADS>;
var<workgroup> votes: atomic<u32>;
var<workgroup> verdict: u32;

var<private> thread: u32;
// This thread's part of each row: eight columns of A, then the same eight of I.
var<private> first: mat4x4f;
var<private> second: mat4x4f;

// The thread's columns in one half of a row. Neighbouring threads have neighbouring columns.
fn columns(half: u32) -> vec4u {
    return thread % LANES + LANES * (4u * half + vec4u(0u, 1u, 2u, 3u));
}

fn noise(key: u32, cols: vec4u) -> vec4f {
    let keys = key * COLS + cols + 1u;
    let bits = vec4u(scramble(keys.x), scramble(keys.y), scramble(keys.z), scramble(keys.w));
    return select(vec4f(), params.jitter * (vec4f(bits >> vec4u(8u)) / 8388608.0 - 1.0), cols < vec4u(params.m));
}

fn load_quad(matrix: u32, row: u32, cols: vec4u) -> vec4f {
    let at = (matrix * params.n + min(row, params.n - 1u)) * params.m + min(cols, vec4u(params.m - 1u));
    let entries = vec4f(batch[at.x], batch[at.y], batch[at.z], batch[at.w]);
    return select(vec4f(), entries, cols < vec4u(params.m)) + noise(row, cols);
}

// Rows past the last repeat it. They are never rotated or stored.
fn load_row(matrix: u32, row: u32) -> mat4x4f {
    return mat4x4f(
        load_quad(matrix, row, columns(0u)),
        load_quad(matrix, row, columns(1u)),
        vec4f(columns(0u) == vec4u(row)),
        vec4f(columns(1u) == vec4u(row)),
    );
}

fn inner(x: mat4x4f, y: mat4x4f) -> f32 {
    return dot(x[0], y[0]) + dot(x[1], y[1]);
}

// The squares and the inner product of the team's rows. A barrier must come before the next call.
fn measure_pair() -> vec3f {
    shares[thread] = vec4f(inner(first, first), inner(second, second), inner(first, second), 0.0);
    workgroupBarrier();
    var sums = vec3f();
    for (var lane = 0u; lane < LANES; lane++) {
        sums += shares[thread / LANES * LANES + lane].xyz;
    }
    return sums;
}

fn with_noise(row: mat4x4f, key: u32) -> mat4x4f {
    return mat4x4f(noise(key, columns(0u)), noise(key, columns(1u)), row[2], row[3]);
}

// Makes the rows orthogonal, and swaps them. `key` seeds the noise for a lost row.
fn orthogonalise(sums: vec3f, key: u32) {
    let is_lost = min(sums.x, sums.y) < LOST;
    let cosine = abs(sums.z) * inverseSqrt(max(sums.x, LOST)) * inverseSqrt(max(sums.y, LOST));
    if is_lost || cosine > UNSETTLED {
        atomicStore(&votes, 1u);
    }
    var turn = vec2f();
    if sums.x < LOST {
        first = with_noise(first, key);
    } else if is_lost {
        second = with_noise(second, key);
    } else if cosine > WORTH_TURNING {
        turn = turn_clearing(sums.z, sums.x, sums.y);
    }
    // `rotate`, with the results swapped.
    let turned = first - turn.x * (second + turn.y * first);
    first = second + turn.x * (first - turn.y * second);
    second = turned;
}

// Gives up a row, and returns the one that the thread `ahead` gave up.
fn trade(row: mat4x4f, ahead: u32) -> mat4x4f {
    traded[thread] = row[0];
    traded[THREADS + thread] = row[1];
    traded[2u * THREADS + thread] = row[2];
    traded[3u * THREADS + thread] = row[3];
    workgroupBarrier();
    let giver = (thread + ahead) % THREADS;
    return mat4x4f(traded[giver], traded[THREADS + giver], traded[2u * THREADS + giver], traded[3u * THREADS + giver]);
}

// One step for the team's rows, which are at `position` and the next.
fn take_step(position: u32, step: u32) {
    let sums = measure_pair();
    if position + 1u < params.n {
        orthogonalise(sums, step * ROWS + position);
    }
}

// Moves a row to its place in order of size. `traded` holds each team's two squares.
fn store_row(matrix: u32, position: u32, square: f32, row: mat4x4f) {
    var rank = 0u;
    for (var other = 0u; other < params.n; other++) {
        let rival = traded[other / 2u][other % 2u];
        rank += u32(other != position && (rival > square || (rival == square && other < position)));
    }
    let norm = sqrt(max(square, 1e-36));
    let out = matrix * params.n + rank;
    var rest = row;
    for (var col = thread % LANES; col < params.m; col += LANES) {
        right[out * params.m + col] = rest[0].x / norm;
        if col < params.n {
            left[out * params.n + col] = rest[2].x;
        }
        // Shifts the next column into `x`, since indexing would move the row out of registers.
        rest = mat4x4f(vec4f(rest[0].yzw, rest[1].x), rest[1].yzwx, vec4f(rest[2].yzw, rest[3].x), rest[3].yzwx);
    }
    if thread % LANES == 0u {
        values[out] = norm;
    }
}

@compute @workgroup_size(THREADS)
fn main(place: Place) {
    thread = place.thread;
    let matrix = workgroup_of(place);
    let even = thread / LANES * 2u;
    first = load_row(matrix, even);
    second = load_row(matrix, even + 1u);
    if thread == 0u {
        atomicStore(&votes, 0u);
    }
    for (var sweep = 1u; sweep <= MOST_SWEEPS; sweep++) {
        // Steps are numbered through all sweeps, so that each draws other noise.
        for (var step = sweep * ROWS; step < sweep * ROWS + params.n; step += 2u) {
            take_step(even, step);
            let later = trade(first, LANES);
            first = second;
            second = later;
            take_step(even + 1u, step + 1u);
            let earlier = trade(second, THREADS - LANES);
            second = first;
            first = earlier;
        }
        if thread == 0u {
            verdict = atomicExchange(&votes, 0u);
        }
        if workgroupUniformLoad(&verdict) == 0u {
            break;
        }
    }

    let squares = measure_pair().xy;
    if thread % LANES == 0u {
        traded[thread / LANES] = squares.xyxy;
    }
    workgroupBarrier();
    if even < params.n {
        store_row(matrix, even, squares.x, first);
    }
    if even + 1u < params.n {
        store_row(matrix, even + 1u, squares.y, second);
    }
}
