// Asks for another sweep of each matrix that is still far from diagonal: one with a row p in which
// the norm of a_pq / sqrt(a_pp a_qq) is above the tolerance.
//
// jobs: offset, order n, band, and the matrix's place in `wanted`    matrices: [n, n] at the offset
// wanted: each matrix's last sweep, counted from 0    status: the second word counts the most sweeps
// A workgroup takes a band of 32 rows, with 8 threads along each.

@group(0) @binding(1) var<storage, read> jobs: array<vec4u>;
@group(0) @binding(2) var<storage, read> matrices: array<f32>;
@group(0) @binding(3) var<storage, read_write> wanted: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read_write> status: array<atomic<u32>>;

// A diagonal entry counts as at least this share of the largest, since less is mostly rounding.
const FLOOR = 1e-5;

var<workgroup> largest: atomic<u32>;
var<workgroup> shares: array<f32, 256>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let job = jobs[workgroup_of(place)];
    let n = job.y;
    let t = place.thread;
    if t == 0u {
        atomicStore(&largest, 0u);
    }
    workgroupBarrier();
    // Non-negative floats sort as their bits do.
    for (var at = t; at < n; at += 256u) {
        atomicMax(&largest, bitcast<u32>(abs(matrices[job.x + at * (n + 1u)])));
    }
    workgroupBarrier();

    let least = max(FLOOR * bitcast<f32>(atomicLoad(&largest)), 1e-35);
    let row = 32u * job.z + t / 8u;
    var sum = 0.0;
    if row < n {
        let row_scale = inverseSqrt(abs(matrices[job.x + row * (n + 1u)]) + least);
        for (var col = t % 8u; col < n; col += 8u) {
            let col_scale = inverseSqrt(abs(matrices[job.x + col * (n + 1u)]) + least);
            let ratio = matrices[job.x + row * n + col] * row_scale * col_scale;
            sum += select(ratio * ratio, 0.0, col == row);
        }
    }
    shares[t] = sum;
    workgroupBarrier();
    if t % 8u == 0u {
        for (var at = t + 1u; at < t + 8u; at++) {
            sum += shares[at];
        }
        if sum > params.tolerance * params.tolerance {
            atomicMax(&wanted[job.w], params.sweep + 1u);
            atomicMax(&status[1], params.sweep + 2u);
        } else if t == 0u && params.sweep == 0u {
            atomicMax(&status[1], 1u);
        }
    }
}
