// Unfolding along the last mode, which is a transpose: out[i, before] = source[before, i].
//
// source: [befores, sizes]    out: [sizes, befores], both strided
// A workgroup moves a 32 x 32 tile through shared memory, so that reads and writes both coalesce.

@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<u32>;

var<workgroup> tile: array<u32, 32u * 33u>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let across = (params.sizes + 31u) / 32u;
    let before = workgroup_of(place) / across * 32u;
    let index = workgroup_of(place) % across * 32u;
    let lane = place.thread % 32u;
    for (var line = place.thread / 32u; line < 32u; line += 8u) {
        if before + line < params.befores && index + lane < params.sizes {
            tile[line * 33u + lane] = source[params.source_offset + (before + line) * params.source_stride + index + lane];
        }
    }
    workgroupBarrier();
    for (var line = place.thread / 32u; line < 32u; line += 8u) {
        if before + lane < params.befores && index + line < params.sizes {
            out[params.out_offset + (index + line) * params.out_stride + before + lane] = tile[lane * 33u + line];
        }
    }
}
