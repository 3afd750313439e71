// Mode-n unfolding: out[i, before, after] = source[before, i, after]. Folding is the same copy
// with the first two sizes swapped.
//
// source: [befores, sizes, run]    out: [sizes, befores, run], both strided
// A workgroup writes 1,024 consecutive entries.

@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<u32>;

fn copy(entry: u32) {
    if entry < params.len {
        let line = entry / params.run;
        let index = line / params.befores;
        let before = line % params.befores;
        let along = entry % params.run;
        let value = source[params.source_offset + before * params.source_stride + index * params.after + along];
        out[params.out_offset + index * params.out_stride + before * params.after + along] = value;
    }
}

@compute @workgroup_size(256)
fn main(place: Place) {
    let first = workgroup_of(place) * 1024u + place.thread;
    copy(first);
    copy(first + 256u);
    copy(first + 512u);
    copy(first + 768u);
}
