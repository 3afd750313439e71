// Puts the eigenvalues of diagonalised matrices in descending order, with their vectors.
//
// matrices, basis, sorted: [count, n, n], `stride` apart    values: [count, n]
// A workgroup moves 8 eigenvectors. The 32 threads of each count the values that come before it.

@group(0) @binding(1) var<storage, read> matrices: array<u32>;
@group(0) @binding(2) var<storage, read> basis: array<f32>;
@group(0) @binding(3) var<storage, read_write> sorted: array<f32>;
@group(0) @binding(4) var<storage, read_write> values: array<u32>;

var<workgroup> ranks: array<atomic<u32>, 8>;

// An integer that orders as the float does, and gives NaN a place too, so that it reaches the host.
fn order_of(bits: u32) -> u32 {
    return select(bits | 0x80000000u, ~bits, bits >= 0x80000000u);
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let n = params.n;
    let team = place.thread / 32u;
    let lane = place.thread % 32u;
    let vector = workgroup_of(place) * 8u + team;
    let present = vector < params.rows;
    let start = params.offset + vector / n * params.stride;
    let position = vector % n;
    if lane == 0u {
        atomicStore(&ranks[team], 0u);
    }
    workgroupBarrier();
    var value = 0u;
    if present {
        value = matrices[start + position * (n + 1u)];
        var ahead = 0u;
        for (var other = lane; other < n; other += 32u) {
            let rival = matrices[start + other * (n + 1u)];
            ahead += u32(order_of(rival) > order_of(value) || (rival == value && other < position));
        }
        atomicAdd(&ranks[team], ahead);
    }
    workgroupBarrier();
    if present {
        let rank = atomicLoad(&ranks[team]);
        for (var col = lane; col < n; col += 32u) {
            sorted[start + rank * n + col] = basis[start + position * n + col];
        }
        if lane == 0u {
            values[params.value_offset + vector - position + rank] = value;
        }
    }
}
