// The sum of (z, r) (z, r)' over each piece of a row's observations, with z the design and r the residual.
//
// starts: [pieces + 1]    partials: [pieces, width + 1, width + 1], of which the lower triangle is written.
// A workgroup sums one tile of SIDE x SIDE blocks of 4 x 4, on or below the diagonal. It stages the
// terms of some observations, so that each is computed once. A thread sums one block; where the blocks are
// fewer than the threads, several threads share the observations of each.

@group(0) @binding(3) var<storage, read> starts: array<u32>;
@group(0) @binding(4) var<storage, read> residuals: array<f32>;
@group(0) @binding(5) var<storage, read_write> partials: array<f32>;

const THREADS = 64u;
const BLOCKS = SIDE * SIDE;
// The quads of the tile's rows, and then those of its columns, for DEPTH observations.
const HALF = 2u * THREADS;
const DEPTH = HALF / SIDE;

var<workgroup> staged: array<vec4f, 2u * HALF>;
var<workgroup> piece_ends: vec2u;

fn terms(cell: u32, quad: u32) -> vec4f {
    let columns = 4u * quad + vec4u(0u, 1u, 2u, 3u);
    var product = vec4f(1.0);
    for (var other = 0u; other < params.others && columns.x < params.rank; other++) {
        let at = partner_start(cell, other) + min(columns, vec4u(params.rank - 1u));
        product *= vec4f(stack[at.x], stack[at.y], stack[at.z], stack[at.w]);
    }
    return select(select(vec4f(1.0), product, columns < vec4u(params.rank)), vec4f(residuals[cell]), columns >= vec4u(params.width));
}

@compute @workgroup_size(THREADS)
fn main(place: Place) {
    let order = params.width + 1u;
    let piece = workgroup_of(place) / (params.tiles * params.tiles);
    let corner = SIDE * vec2u(workgroup_of(place) / params.tiles % params.tiles, workgroup_of(place) % params.tiles);
    if corner.y > corner.x {
        return;
    }
    if place.thread == 0u {
        piece_ends = vec2u(starts[piece], starts[piece + 1u]);
    }
    let ends = workgroupUniformLoad(&piece_ends);
    let columns_from = select(HALF, 0u, corner.x == corner.y);
    let down = place.thread % BLOCKS / SIDE;
    let across = place.thread % SIDE;
    var block = mat4x4f();
    for (var first = ends.x; first < ends.y; first += DEPTH) {
        let depth = min(DEPTH, ends.y - first);
        for (var at = place.thread; at < depth * SIDE; at += THREADS) {
            staged[at] = terms(first + at / SIDE, corner.x + across);
            if columns_from > 0u {
                staged[HALF + at] = terms(first + at / SIDE, corner.y + across);
            }
        }
        workgroupBarrier();
        for (var at = place.thread / BLOCKS; at < depth; at += THREADS / BLOCKS) {
            let x = staged[at * SIDE + down];
            let y = staged[columns_from + at * SIDE + across];
            block += mat4x4f(x.x * y, x.y * y, x.z * y, x.w * y);
        }
        workgroupBarrier();
    }

    staged[4u * place.thread] = block[0];
    staged[4u * place.thread + 1u] = block[1];
    staged[4u * place.thread + 2u] = block[2];
    staged[4u * place.thread + 3u] = block[3];
    workgroupBarrier();
    for (var at = place.thread; at < 16u * BLOCKS; at += THREADS) {
        let row = at / (4u * SIDE);
        let col = at % (4u * SIDE);
        let entry = 4u * corner + vec2u(row, col);
        if entry.x < order && entry.y <= entry.x {
            var sum = 0.0;
            for (var owner = row / 4u * SIDE + col / 4u; owner < THREADS; owner += BLOCKS) {
                sum += staged[4u * owner + row % 4u][col % 4u];
            }
            partials[(piece * order + entry.x) * order + entry.y] = sum;
        }
    }
}
