// For each positive definite A = L L' of a class of orders up to ORDER: R = the inverse of L, and
// log det A, which is NaN if a pivot was lost in rounding.
//
// members: first entry, order, row stride and number of each system
// matrices, roots: strided alike; only the lower triangle is read    log_determinants: [numbers]
// A team of ORDER threads takes one system: a row each to factor it, then a column each to invert.
// The triangle is in workgroup memory if TRIANGLE > 1, and otherwise in `roots`.

@group(0) @binding(1) var<storage, read> members: array<vec4u>;
@group(0) @binding(2) var<storage, read> matrices: array<f32>;
@group(0) @binding(3) var<storage, read_write> roots: array<f32>;
@group(0) @binding(4) var<storage, read_write> log_determinants: array<u32>;

const THREADS = TEAMS * ORDER;
const ROUNDING = 1.1920929e-7;
const NOT_A_NUMBER = 0x7fc00000u;

var<workgroup> triangles: array<f32, TEAMS * TRIANGLE>;
// One over each diagonal entry of L, negated where the pivot was lost.
var<workgroup> gains: array<f32, THREADS>;

var<private> team: u32;
var<private> system: vec4u;

fn outer_place(row: u32, col: u32) -> u32 {
    return system.x + row * system.z + col;
}

fn entry(row: u32, col: u32) -> f32 {
    if TRIANGLE > 1u {
        return triangles[team * TRIANGLE + row * (row + 1u) / 2u + col];
    }
    return roots[outer_place(row, col)];
}

fn set_entry(row: u32, col: u32, value: f32) {
    if TRIANGLE > 1u {
        triangles[team * TRIANGLE + row * (row + 1u) / 2u + col] = value;
    } else {
        roots[outer_place(row, col)] = value;
    }
}

fn gain(row: u32) -> f32 {
    return abs(gains[team * ORDER + row]);
}

fn meet() {
    if TRIANGLE == 1u {
        storageBarrier();
    }
    workgroupBarrier();
}

// Column `col` of L. Each thread finds the pivot for itself, which saves a barrier, so the diagonal
// keeps A's entries.
fn factor(row: u32, col: u32) {
    var sums = vec2f();
    for (var k = 0u; k < col; k++) {
        let shared_entry = entry(col, k);
        sums += shared_entry * vec2f(shared_entry, entry(row, k));
    }
    let diagonal = entry(col, col);
    let least = ROUNDING * abs(diagonal) + 1.2e-38;
    let is_sound = diagonal - sums.x > least;
    let own_gain = inverseSqrt(select(least, diagonal - sums.x, is_sound));
    if row == col {
        gains[team * ORDER + col] = select(-own_gain, own_gain, is_sound);
    } else {
        set_entry(row, col, (entry(row, col) - sums.y) * own_gain);
    }
}

// From that row of L, and the rows of R above it.
fn root_entry(row: u32, col: u32) -> f32 {
    var sum = entry(row, col) * gain(col);
    for (var k = col + 1u; k < row; k++) {
        sum += entry(row, k) * entry(k, col);
    }
    return -sum * gain(row);
}

// A tile of a larger matrix `continues` the sum of those before it.
fn store_log_determinant() {
    let before = select(0u, log_determinants[system.w], params.continues == 1u);
    var is_lost = before == NOT_A_NUMBER;
    var sum = bitcast<f32>(select(before, 0u, is_lost));
    for (var row = 0u; row < system.y; row++) {
        is_lost = is_lost || gains[team * ORDER + row] < 0.0;
        sum -= 2.0 * log(gain(row));
    }
    log_determinants[system.w] = select(bitcast<u32>(sum), NOT_A_NUMBER, is_lost);
}

@compute @workgroup_size(THREADS)
fn main(place: Place) {
    team = place.thread / ORDER;
    let own = place.thread % ORDER;
    let member = workgroup_of(place) * TEAMS + team;
    let present = member < params.count;
    system = select(vec4u(), members[min(member, params.count - 1u)], present);
    let n = system.y;

    for (var row = own; row < n; row++) {
        set_entry(row, own, matrices[outer_place(row, own)]);
    }
    meet();
    for (var col = 0u; col < params.largest; col++) {
        if col <= own && own < n {
            factor(own, col);
        }
        meet();
    }
    for (var row = 1u; row < params.largest; row++) {
        let takes_part = own < row && row < n;
        var value = 0.0;
        if takes_part {
            value = root_entry(row, own);
        }
        meet();
        if takes_part {
            set_entry(row, own, value);
        }
    }
    // From the last barrier on, a thread touches only its own column.
    for (var row = 0u; row < select(0u, n, own < n); row++) {
        var value = select(0.0, gain(own), row == own);
        if row > own {
            value = entry(row, own);
        }
        roots[outer_place(row, own)] = value;
    }
    if present && own == 0u {
        store_log_determinant();
    }
}
