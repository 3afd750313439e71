// For each positive definite A = L L' of orders up to 4 * `quads`: R = the inverse of L, and log det A,
// which is NaN if a pivot was lost in rounding.
//
// members: first entry, order, row stride and number of each system
// matrices, roots: strided alike; only the lower triangle is read    log_determinants: [numbers]
//
// A team keeps one lower triangle in registers, one or two BLOCKS of 4 x 4 to a thread, padded with the
// identity. Step k subtracts multiples of row k from the later rows of [A | I]. The columns of I up to k
// take the places of A's, which are then zero, so the triangle ends as R. Threads exchange only that row,
// through workgroup memory.

@group(0) @binding(1) var<storage, read> members: array<vec4u>;
@group(0) @binding(2) var<storage, read> matrices: array<f32>;
@group(0) @binding(3) var<storage, read_write> roots: array<f32>;
@group(0) @binding(4) var<storage, read_write> log_determinants: array<u32>;

const ROUNDING = 1.1920929e-7;
const NOT_A_NUMBER = 0x7fc00000u;
const LANES = vec4u(0u, 1u, 2u, 3u);
const NO_BLOCK = 0xffffu;

// Each team's row k: of the inverse before the pivot, and of A from it on. A pivot that was lost is
// raised and negated. Steps alternate between two copies, which saves a barrier.
var<workgroup> pivot_rows: array<vec4f, 2u * MOST_QUADS>;
// Each team's diagonal as it was given.
var<workgroup> diagonals: array<vec4f, MOST_QUADS>;

var<private> system: vec4u;
// Where the team's quads begin in those arrays.
var<private> first_quad: u32;
// A block has a row in each column of its matrix. Its place is its quad down, then 16 bits of its quad across.
var<private> first_block: mat4x4f;
var<private> second_block: mat4x4f;
var<private> places: vec2u;
var<private> log_determinant: f32;
var<private> is_lost: bool;

fn place_of(number: u32) -> u32 {
    var down = u32((sqrt(f32(8u * number + 1u)) - 1.0) * 0.5);
    down -= u32(down * (down + 1u) / 2u > number);
    down += u32((down + 1u) * (down + 2u) / 2u <= number);
    return select(NO_BLOCK, (down << 16u) | (number - down * (down + 1u) / 2u), down < params.quads && system.y > 0u);
}

fn load_entry(row: u32, col: u32) -> f32 {
    if row < system.y && col <= row {
        return matrices[system.x + row * system.z + col];
    }
    return f32(row == col);
}

fn load_row(row: u32, col: u32) -> vec4f {
    return vec4f(load_entry(row, col), load_entry(row, col + 1u), load_entry(row, col + 2u), load_entry(row, col + 3u));
}

fn load_block(place: u32) -> mat4x4f {
    let row = 4u * (place >> 16u);
    let col = 4u * (place & 0xffffu);
    let block = mat4x4f(load_row(row, col), load_row(row + 1u, col), load_row(row + 2u, col), load_row(row + 3u, col));
    if row == col {
        diagonals[first_quad + row / 4u] = vec4f(block[0].x, block[1].y, block[2].z, block[3].w);
    }
    return block;
}

// Row k of A is its column k, which lies below the diagonal.
fn publish(block: mat4x4f, place: u32, quad: u32, lane: u32, first: u32) {
    let down = place >> 16u;
    let across = place & 0xffffu;
    let column = vec4f(block[0][lane], block[1][lane], block[2][lane], block[3][lane]);
    if down == quad && across == quad {
        let least = ROUNDING * abs(diagonals[first_quad + quad][lane]) + 1.2e-38;
        let pivot = select(-least, column[lane], column[lane] > least);
        pivot_rows[first + quad] = select(select(column, block[lane], LANES < vec4u(lane)), vec4f(pivot), LANES == vec4u(lane));
    } else if down == quad && across < quad {
        pivot_rows[first + across] = block[lane];
    } else if across == quad {
        pivot_rows[first + down] = column;
    }
}

// `gain` is one over the root of the pivot.
fn update(block: mat4x4f, place: u32, k: u32, first: u32, gain: f32) -> mat4x4f {
    let rows = 4u * (place >> 16u) + LANES;
    if rows.w < k || place == NO_BLOCK {
        return block;
    }
    let is_pivot = 4u * (place & 0xffffu) + LANES == vec4u(k);
    let scaled = gain * select(pivot_rows[first + (place & 0xffffu)], vec4f(1.0), is_pivot);
    let factors = gain * pivot_rows[first + (place >> 16u)];
    return mat4x4f(
        update_row(block[0], rows.x, k, is_pivot, factors.x, scaled),
        update_row(block[1], rows.y, k, is_pivot, factors.y, scaled),
        update_row(block[2], rows.z, k, is_pivot, factors.z, scaled),
        update_row(block[3], rows.w, k, is_pivot, factors.w, scaled),
    );
}

// `scaled` is row k of R, which is now final.
fn update_row(entries: vec4f, row: u32, k: u32, is_pivot: vec4<bool>, factor: f32, scaled: vec4f) -> vec4f {
    let reduced = select(entries, vec4f(), is_pivot) - factor * scaled;
    return select(select(entries, scaled, row == k), reduced, row > k);
}

fn eliminate(quad: u32, lane: u32) {
    let first = lane % 2u * MOST_QUADS + first_quad;
    publish(first_block, places.x, quad, lane, first);
    if BLOCKS > 1u {
        publish(second_block, places.y, quad, lane, first);
    }
    workgroupBarrier();
    let pivot = pivot_rows[first + quad][lane];
    let gain = inverseSqrt(abs(pivot));
    is_lost = is_lost || pivot < 0.0;
    log_determinant -= 2.0 * log(gain);
    first_block = update(first_block, places.x, 4u * quad + lane, first, gain);
    if BLOCKS > 1u {
        second_block = update(second_block, places.y, 4u * quad + lane, first, gain);
    }
}

// Also writes zeros to the mirrored entries above the diagonal.
fn store_row(row: u32, first_col: u32, entries: vec4f) {
    var rest = entries;
    for (var col = first_col; col < first_col + 4u && col <= row && row < system.y; col++) {
        if col < row {
            roots[system.x + col * system.z + row] = 0.0;
        }
        roots[system.x + row * system.z + col] = rest.x;
        rest = rest.yzwx;
    }
}

fn store_block(block: mat4x4f, place: u32) {
    let row = 4u * (place >> 16u);
    let col = 4u * (place & 0xffffu);
    store_row(row, col, block[0]);
    store_row(row + 1u, col, block[1]);
    store_row(row + 2u, col, block[2]);
    store_row(row + 3u, col, block[3]);
}

// A tile of a larger matrix `continues` the sum of those before it. An empty system has no pivots.
fn store_log_determinant() {
    let before = select(0u, log_determinants[system.w], params.continues == 1u);
    let sum = bitcast<f32>(select(before, 0u, before == NOT_A_NUMBER)) + select(0.0, log_determinant, system.y > 0u);
    log_determinants[system.w] = select(bitcast<u32>(sum), NOT_A_NUMBER, before == NOT_A_NUMBER || (is_lost && system.y > 0u));
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let team = place.thread / params.team_size;
    let number = place.thread % params.team_size;
    let member = workgroup_of(place) * params.teams + team;
    let present = team < params.teams && member < params.count;
    system = select(vec4u(), members[min(member, params.count - 1u)], present);
    first_quad = min(team, params.teams - 1u) * params.quads;
    places = vec2u(place_of(number), place_of(number + params.team_size));
    first_block = load_block(places.x);
    if BLOCKS > 1u {
        second_block = load_block(places.y);
    }
    // Only the thread that wrote a quad of the diagonal reads it, so this needs no barrier.
    for (var quad = 0u; quad < params.quads; quad++) {
        eliminate(quad, 0u);
        eliminate(quad, 1u);
        eliminate(quad, 2u);
        eliminate(quad, 3u);
    }
    store_block(first_block, places.x);
    if BLOCKS > 1u {
        store_block(second_block, places.y);
    }
    if present && number == 0u {
        store_log_determinant();
    }
}
