// listed[i] = whole[places[i]], or if it SCATTERS, the other way round.
//
// places, listed: [count]. A thread moves one entry.

@group(0) @binding(1) var<storage, read> places: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<u32>;
@group(0) @binding(3) var<storage, read_write> out: array<u32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.count {
        if SCATTERS == 1u {
            out[places[at]] = source[at];
        } else {
            out[at] = source[places[at]];
        }
    }
}
