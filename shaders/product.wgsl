// out = keep * out + factor * a b, batched and tiled.
//
// a: [count, rows, depth]    b: [count, depth, cols]    out: [count, rows, cols], all strided.
// With `slices` above 1, count is 1 and the batch is summed: a Gram matrix of an unfolding.
// A sum is cut into `steps` of 16 terms. A split takes `steps_each` of them and writes its own
// matrix, which `product_merge.wgsl` adds up.
//
// A workgroup computes one TILE x TILE square of one split. It stages a step of both operands in
// shared memory, and loads the next step into registers while it multiplies. A thread holds one
// 4 x 4 block of the result, or two or four BLOCKS in the largest tile. Everything inside a step is
// unrolled, which keeps the blocks in registers. A symmetric product computes the tiles on and
// below the diagonal, and mirrors them.

// Threads down and across. A thread's second block lies SIDE quads down, and its others as far across.
const SIDE = min(TILE / 4u, 16u);
const ACROSS = select(TILE / 4u, SIDE, BLOCKS == 4u);
const THREADS = SIDE * ACROSS;
// Groups of four rows in a tile, and their spacing in shared memory, which avoids bank conflicts.
const QUADS = TILE / 4u;
const PITCH = QUADS + 1u;
// Whether a thread loads two quads of each operand in a step, rather than one.
const TWICE = 16u * QUADS > THREADS;

var<workgroup> staged_a: array<vec4f, 16u * PITCH>;
var<workgroup> staged_b: array<vec4f, 16u * PITCH>;

// Blocks of the result, a row of the block in each column of the matrix.
var<private> top_left: mat4x4f;
var<private> top_right: mat4x4f;
var<private> bottom_left: mat4x4f;
var<private> bottom_right: mat4x4f;

// The term and the quad that load number `load` fetches. Neighbouring threads take neighbouring
// addresses.
fn slot(load: u32, runs_deep: u32) -> vec2u {
    return select(vec2u(load / QUADS, load % QUADS), vec2u(load % 16u, load / 16u), runs_deep == 1u);
}

// The offsets of four rows. Rows past the end repeat the last, and are never stored.
fn quad_offsets(first: u32, extent: u32, stride: u32) -> vec4u {
    return min(first + vec4u(0u, 1u, 2u, 3u), vec4u(extent - 1u)) * stride;
}

fn load_a(base: u32, k: u32, rows: vec4u) -> vec4f {
    let at = rows + (base + min(k, params.depth - 1u) * params.a_depth);
    return select(vec4f(), vec4f(a[at.x], a[at.y], a[at.z], a[at.w]), k < params.depth);
}

fn load_b(base: u32, k: u32, cols: vec4u) -> vec4f {
    let at = cols + (base + min(k, params.depth - 1u) * params.b_depth);
    return select(vec4f(), vec4f(b[at.x], b[at.y], b[at.z], b[at.w]), k < params.depth);
}

fn add_outer(block: mat4x4f, x: vec4f, y: vec4f) -> mat4x4f {
    return mat4x4f(fma(x.xxxx, y, block[0]), fma(x.yyyy, y, block[1]), fma(x.zzzz, y, block[2]), fma(x.wwww, y, block[3]));
}

fn add_term(k: u32, block_index: vec2u) {
    let top = staged_a[k * PITCH + block_index.y];
    let left = staged_b[k * PITCH + block_index.x];
    top_left = add_outer(top_left, top, left);
    if BLOCKS > 1u {
        let bottom = staged_a[k * PITCH + block_index.y + SIDE];
        bottom_left = add_outer(bottom_left, bottom, left);
        if BLOCKS > 2u {
            let right = staged_b[k * PITCH + block_index.x + SIDE];
            top_right = add_outer(top_right, top, right);
            bottom_right = add_outer(bottom_right, bottom, right);
        }
    }
}

fn add_four_terms(k: u32, block_index: vec2u) {
    add_term(k, block_index);
    add_term(k + 1u, block_index);
    add_term(k + 2u, block_index);
    add_term(k + 3u, block_index);
}

fn store_entry(matrix: u32, row: u32, col: u32, sum: f32) {
    if row >= params.rows || col >= params.cols || (params.symmetric == 1u && col > row) {
        return;
    }
    store(matrix, row, col, sum);
    if params.symmetric == 1u && col < row {
        store(matrix, col, row, sum);
    }
}

fn store_row(matrix: u32, row: u32, col: u32, sums: vec4f) {
    store_entry(matrix, row, col, sums.x);
    store_entry(matrix, row, col + 1u, sums.y);
    store_entry(matrix, row, col + 2u, sums.z);
    store_entry(matrix, row, col + 3u, sums.w);
}

fn store_block(matrix: u32, row: u32, col: u32, block: mat4x4f) {
    store_row(matrix, row, col, block[0]);
    store_row(matrix, row + 1u, col, block[1]);
    store_row(matrix, row + 2u, col, block[2]);
    store_row(matrix, row + 3u, col, block[3]);
}

// The first row and column of a tile. Tiles that share the long operand are neighbours, so that
// it is read from memory once.
fn corner_of(tile: u32) -> vec2u {
    if params.symmetric == 1u {
        var row = u32((sqrt(f32(8u * tile + 1u)) - 1.0) * 0.5);
        row -= u32(row * (row + 1u) / 2u > tile);
        row += u32((row + 1u) * (row + 2u) / 2u <= tile);
        return TILE * vec2u(row, tile - row * (row + 1u) / 2u);
    }
    let down = (params.rows + TILE - 1u) / TILE;
    let across = params.tiles / down;
    return TILE * select(vec2u(tile / across, tile % across), vec2u(tile % down, tile / down), down < across);
}

@compute @workgroup_size(THREADS)
fn main(place: Place) {
    let job = workgroup_of(place) / params.tiles;
    let corner = corner_of(workgroup_of(place) % params.tiles);
    let block_index = vec2u(place.thread % ACROSS, place.thread / ACROSS);

    let a0 = slot(place.thread, A_RUNS_DEEP);
    let a1 = slot(place.thread + THREADS, A_RUNS_DEEP);
    let b0 = slot(place.thread, B_RUNS_DEEP);
    let b1 = slot(place.thread + THREADS, B_RUNS_DEEP);
    let rows0 = quad_offsets(corner.x + 4u * a0.y, params.rows, params.a_row);
    let rows1 = quad_offsets(corner.x + 4u * a1.y, params.rows, params.a_row);
    let cols0 = quad_offsets(corner.y + 4u * b0.y, params.cols, params.b_col);
    let cols1 = quad_offsets(corner.y + 4u * b1.y, params.cols, params.b_col);

    let first_step = job / params.count * params.steps_each;
    let steps = min(params.steps_each, params.steps - first_step);
    let steps_in_slice = params.steps / params.slices;
    let matrix = job % params.count + first_step / steps_in_slice;
    var base_a = params.a_offset + matrix * params.a_batch;
    var base_b = params.b_offset + matrix * params.b_batch;
    var k = first_step % steps_in_slice * 16u;

    // Trip i loads step i and multiplies step i - 1.
    for (var step = 0u; step <= steps; step++) {
        var next = mat4x4f();
        if step < steps {
            next[0] = load_a(base_a, k + a0.x, rows0);
            next[1] = load_b(base_b, k + b0.x, cols0);
            if TWICE {
                next[2] = load_a(base_a, k + a1.x, rows1);
                next[3] = load_b(base_b, k + b1.x, cols1);
            }
        }
        if step > 0u {
            add_four_terms(0u, block_index);
            add_four_terms(4u, block_index);
            add_four_terms(8u, block_index);
            add_four_terms(12u, block_index);
        }
        workgroupBarrier();
        staged_a[a0.x * PITCH + a0.y] = next[0];
        staged_b[b0.x * PITCH + b0.y] = next[1];
        if TWICE {
            staged_a[a1.x * PITCH + a1.y] = next[2];
            staged_b[b1.x * PITCH + b1.y] = next[3];
        }
        workgroupBarrier();
        k += 16u;
        if k >= params.depth {
            k = 0u;
            base_a += params.a_batch;
            base_b += params.b_batch;
        }
    }

    let row = corner.x + 4u * block_index.y;
    let col = corner.y + 4u * block_index.x;
    store_block(job, row, col, top_left);
    if BLOCKS > 1u {
        store_block(job, row + 64u, col, bottom_left);
    }
    if BLOCKS > 2u {
        store_block(job, row, col + 64u, top_right);
        store_block(job, row + 64u, col + 64u, bottom_right);
    }
}
