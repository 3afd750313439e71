// Raises out[i] to row i's largest absolute value, rounded down to a power of two. It is infinite if an entry
// is not finite, and otherwise has a normal reciprocal.
//
// source: [count, len], `stride` apart    out: [count], as bits, which order as sizes do
// A workgroup takes SPAN entries of one row.

@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<atomic<u32>>;

const EXPONENT = 0x7f800000u;

var<workgroup> largest: atomic<u32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let row = workgroup_of(place) / params.spans;
    let first = workgroup_of(place) % params.spans * SPAN;
    if place.thread == 0u {
        atomicStore(&largest, 0u);
    }
    workgroupBarrier();
    var thread_max = 0u;
    for (var at = first + place.thread; at < min(first + SPAN, params.len); at += 256u) {
        thread_max = max(thread_max, source[params.offset + row * params.stride + at] & 0x7fffffffu);
    }
    atomicMax(&largest, thread_max);
    workgroupBarrier();
    let bits = atomicLoad(&largest);
    if place.thread == 0u && bits > 0u {
        let power = clamp(bits & EXPONENT, 0x00800000u, 0x7e800000u);
        atomicMax(&out[params.out_offset + row], select(power, EXPONENT, bits >= EXPONENT));
    }
}
