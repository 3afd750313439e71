// Copies each system's principal submatrix out of one matrix of a stack.
//
// members: [rows]    whole_matrix: [matrices, whole, whole]    out: packed square matrices
// A thread copies one entry.

@group(0) @binding(1) var<storage, read> table: array<vec4u>;
@group(0) @binding(2) var<storage, read> members: array<u32>;
@group(0) @binding(3) var<storage, read> whole_matrix: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    if entry < params.len {
        let system = system_with(BY_ENTRY, entry);
        let row = members[system.z + (entry - system.x) / system.y];
        let col = members[system.z + (entry - system.x) % system.y];
        out[entry] = whole_matrix[row * params.whole + col % params.whole];
    }
}
