// The SVD of a small wide matrix, by one-sided Jacobi rotations of [A | I] in shared memory, which
// end as [diag(s) V' | U'].
//
// batch, right: [count, n, m]    left: [count, n, n]    values: [count, n], descending
// A workgroup takes one matrix, of up to ROWS by COLS. A step rotates disjoint pairs of rows, with a
// team of 8 threads along each pair.

@group(0) @binding(1) var<storage, read> batch: array<f32>;
@group(0) @binding(2) var<storage, read_write> left: array<f32>;
@group(0) @binding(3) var<storage, read_write> values: array<f32>;
@group(0) @binding(4) var<storage, read_write> right: array<f32>;

const THREADS = 4u * ROWS;
// Neighbouring rows start 8 or 24 banks apart.
const PITCH = COLS + ROWS + 8u;
const MOST_SWEEPS = 24u;
// The cosine between two rows from which they are rotated, and from which another sweep follows.
const WORTH_TURNING = 2e-7;
const UNSETTLED = 4e-6;
// A row whose square has cancelled to less has no direction left, and is given noise for one.
const LOST = 1e-22;

var<workgroup> rows: array<f32, ROWS * PITCH>;
// Each thread's share of its pair's two squares and inner product.
var<workgroup> shares: array<vec3f, THREADS>;
var<workgroup> votes: atomic<u32>;
var<workgroup> verdict: u32;

fn noise(key: u32) -> f32 {
    return params.jitter * (f32(scramble(key + 1u) >> 8u) / 8388608.0 - 1.0);
}

fn share_of(pair: vec2u, lane: u32) -> vec3f {
    var sums = vec3f();
    for (var col = lane; col < params.m; col += 8u) {
        let x = rows[pair.x * PITCH + col];
        let y = rows[pair.y * PITCH + col];
        sums += vec3f(x * x, y * y, x * y);
    }
    return sums;
}

fn total_of(team: u32) -> vec3f {
    let t = 8u * team;
    return (shares[t] + shares[t + 1u]) + (shares[t + 2u] + shares[t + 3u])
        + ((shares[t + 4u] + shares[t + 5u]) + (shares[t + 6u] + shares[t + 7u]));
}

// Every thread of a team has the same `sums`, and changes only the columns that it summed.
fn orthogonalise(pair: vec2u, lane: u32, sums: vec3f, key: u32) {
    if min(sums.x, sums.y) < LOST {
        let row = select(pair.y, pair.x, sums.x < LOST);
        for (var col = lane; col < params.m; col += 8u) {
            rows[row * PITCH + col] = noise((key * ROWS + row) * COLS + col);
        }
        atomicStore(&votes, 1u);
        return;
    }
    let cosine = abs(sums.z) * inverseSqrt(sums.x) * inverseSqrt(sums.y);
    if cosine > UNSETTLED && lane == 0u {
        atomicStore(&votes, 1u);
    }
    if cosine > WORTH_TURNING {
        let turn = turn_clearing(sums.z, sums.x, sums.y);
        for (var col = lane; col < params.m + params.n; col += 8u) {
            let at = pair * PITCH + col;
            let turned = rotate(vec2f(rows[at.x]), vec2f(rows[at.y]), turn);
            rows[at.x] = turned[0].x;
            rows[at.y] = turned[1].x;
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(place: Place) {
    let matrix = workgroup_of(place);
    if matrix >= params.workgroups {
        return;
    }
    let n = params.n;
    let m = params.m;
    let team = place.thread / 8u;
    let lane = place.thread % 8u;
    for (var at = place.thread; at < n * (m + n); at += THREADS) {
        let row = at / (m + n);
        let col = at % (m + n);
        var value = f32(col == m + row);
        if col < m {
            value = batch[(matrix * n + row) * m + col] + noise(row * COLS + col);
        }
        rows[row * PITCH + col] = value;
    }
    if place.thread == 0u {
        atomicStore(&votes, 0u);
    }
    workgroupBarrier();

    let players = n + n % 2u;
    for (var sweep = 1u; sweep <= MOST_SWEEPS; sweep++) {
        for (var step = 0u; step < players - 1u; step++) {
            let pair = pairing(players, step, team);
            let plays = 2u * team < players && pair.y < n;
            if plays {
                shares[place.thread] = share_of(pair, lane);
            }
            workgroupBarrier();
            if plays {
                orthogonalise(pair, lane, total_of(team), sweep * ROWS + step);
            }
            workgroupBarrier();
        }
        if place.thread == 0u {
            verdict = atomicExchange(&votes, 0u);
        }
        if workgroupUniformLoad(&verdict) == 0u {
            break;
        }
    }

    // Each team measures two rows, and moves them to their places in order of size.
    let own = min(2u * team + vec2u(0u, 1u), vec2u(n - 1u));
    shares[place.thread] = share_of(own, lane);
    workgroupBarrier();
    for (var row = 2u * team; row < min(2u * team + 2u, n); row++) {
        let square = total_of(team)[row % 2u];
        var rank = 0u;
        for (var other = 0u; other < n; other++) {
            let rival = total_of(other / 2u)[other % 2u];
            rank += u32(other != row && (rival > square || (rival == square && other < row)));
        }
        let norm = sqrt(max(square, 1e-36));
        let out = matrix * n + rank;
        for (var col = lane; col < m; col += 8u) {
            right[out * m + col] = rows[row * PITCH + col] / norm;
        }
        for (var col = lane; col < n; col += 8u) {
            left[out * n + col] = rows[row * PITCH + m + col];
        }
        if lane == 0u {
            values[out] = norm;
        }
    }
}
