// The SVD of a small wide matrix, by one-sided Jacobi rotations of [A | I] in shared memory, which
// end as [diag(s) V' | U'].
//
// batch, right: [count, n, m]    left: [count, n, n]    values: [count, n], descending
// A workgroup takes one matrix, of up to ROWS by COLS. A step rotates disjoint pairs of rows, with a
// team of LANES threads along each pair. One thread for each pair finds its rotation.

@group(0) @binding(1) var<storage, read> batch: array<f32>;
@group(0) @binding(2) var<storage, read_write> left: array<f32>;
@group(0) @binding(3) var<storage, read_write> values: array<f32>;
@group(0) @binding(4) var<storage, read_write> right: array<f32>;

const THREADS = 256u;
const TEAMS = ROWS / 2u;
const LANES = THREADS / TEAMS;
// Neighbouring rows start in different banks.
const PITCH = COLS + ROWS + 4u;
const MOST_SWEEPS = 24u;
// The cosine between two rows from which they are rotated, and from which another sweep follows.
const WORTH_TURNING = 2e-7;
const UNSETTLED = 4e-6;
// A row whose square has cancelled to less has no direction left, and is given noise for one.
const LOST = 1e-22;
const NONE = ROWS;

var<workgroup> rows: array<f32, ROWS * PITCH>;
// Each thread's share of its pair's two squares and inner product, as [3, LANES, TEAMS + 1].
const SHARES = LANES * (TEAMS + 1u);
var<workgroup> shares: array<f32, 3u * SHARES>;
// Each pair's rotation, and the row that it has lost or else NONE.
var<workgroup> turns: array<vec2f, TEAMS>;
var<workgroup> lost_rows: array<u32, TEAMS>;
var<workgroup> votes: atomic<u32>;
var<workgroup> verdict: u32;

fn noise(key: u32) -> f32 {
    return params.jitter * (f32(scramble(key + 1u) >> 8u) / 8388608.0 - 1.0);
}

fn share_sums(pair: vec2u, team: u32, lane: u32) {
    var sums = vec3f();
    for (var col = lane; col < params.m; col += LANES) {
        let x = rows[pair.x * PITCH + col];
        let y = rows[pair.y * PITCH + col];
        sums += vec3f(x * x, y * y, x * y);
    }
    let at = lane * (TEAMS + 1u) + team;
    shares[at] = sums.x;
    shares[SHARES + at] = sums.y;
    shares[2u * SHARES + at] = sums.z;
}

fn total_of(team: u32) -> vec3f {
    var sums = vec3f();
    for (var at = team; at < SHARES; at += TEAMS + 1u) {
        sums += vec3f(shares[at], shares[SHARES + at], shares[2u * SHARES + at]);
    }
    return sums;
}

fn choose_turn(pair: vec2u, team: u32) {
    let sums = total_of(team);
    let is_lost = min(sums.x, sums.y) < LOST;
    let cosine = abs(sums.z) * inverseSqrt(max(sums.x, LOST)) * inverseSqrt(max(sums.y, LOST));
    if is_lost || cosine > UNSETTLED {
        atomicStore(&votes, 1u);
    }
    lost_rows[team] = select(NONE, select(pair.y, pair.x, sums.x < LOST), is_lost);
    turns[team] = vec2f();
    if !is_lost && cosine > WORTH_TURNING {
        turns[team] = turn_clearing(sums.z, sums.x, sums.y);
    }
}

fn orthogonalise(pair: vec2u, team: u32, lane: u32, key: u32) {
    let lost = lost_rows[team];
    let turn = turns[team];
    for (var col = lane; col < params.m && lost != NONE; col += LANES) {
        rows[lost * PITCH + col] = noise((key * ROWS + lost) * COLS + col);
    }
    for (var col = lane; col < params.m + params.n && turn.x != 0.0; col += LANES) {
        let at = pair * PITCH + col;
        let turned = rotate(vec2f(rows[at.x]), vec2f(rows[at.y]), turn);
        rows[at.x] = turned[0].x;
        rows[at.y] = turned[1].x;
    }
}

@compute @workgroup_size(THREADS)
fn main(place: Place) {
    let matrix = workgroup_of(place);
    let n = params.n;
    let m = params.m;
    let team = place.thread / LANES;
    let lane = place.thread % LANES;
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
                share_sums(pair, team, lane);
            }
            workgroupBarrier();
            // The first threads do this for all teams, so that the other subgroups skip it.
            if 2u * place.thread < players {
                let chosen = pairing(players, step, place.thread);
                if chosen.y < n {
                    choose_turn(chosen, place.thread);
                }
            }
            workgroupBarrier();
            if plays {
                orthogonalise(pair, team, lane, sweep * ROWS + step);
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
    share_sums(min(2u * team + vec2u(0u, 1u), vec2u(n - 1u)), team, lane);
    workgroupBarrier();
    // The rotations are finished, so `turns` is reused for each pair's squared norms.
    if place.thread < TEAMS {
        turns[place.thread] = total_of(place.thread).xy;
    }
    workgroupBarrier();
    for (var row = 2u * team; row < min(2u * team + 2u, n); row++) {
        let square = turns[team][row % 2u];
        var rank = 0u;
        for (var other = 0u; other < n; other++) {
            let rival = turns[other / 2u][other % 2u];
            rank += u32(other != row && (rival > square || (rival == square && other < row)));
        }
        let norm = sqrt(max(square, 1e-36));
        let out = matrix * n + rank;
        for (var col = lane; col < m; col += LANES) {
            right[out * m + col] = rows[row * PITCH + col] / norm;
        }
        for (var col = lane; col < n; col += LANES) {
            left[out * n + col] = rows[row * PITCH + m + col];
        }
        if lane == 0u {
            values[out] = norm;
        }
    }
}
