// Each cell's volume, and its entry on the diagonal of L (L + shift).
//
// volumes, diagonal: [len]. A thread computes one cell.

@group(0) @binding(3) var<storage, read_write> volumes: array<f32>;
@group(0) @binding(4) var<storage, read_write> diagonal: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let cell = thread_of(place);
    if cell >= params.len {
        return;
    }
    var volume = 1.0;
    var centre = 0.0;
    // The sum over neighbours j of L[i, j] L[j, i].
    var returning = 0.0;
    for (var at = 0u; at < params.lines; at++) {
        let line = lines[at];
        let index = cell / line.y % line.x;
        let here = difference_at(line, index);
        volume *= here.x;
        centre += here.y + here.z;
        returning += here.y * difference_at(line, max(index, 1u) - 1u).z + here.z * difference_at(line, min(index + 1u, line.x - 1u)).y;
    }
    volumes[cell] = volume;
    diagonal[cell] = centre * (centre + params.shift) + returning;
}
