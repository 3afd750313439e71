// The modes of a grid along which its Laplacian has a second difference.
//
// lines: [params.lines] of the size, the stride, the first step or EVEN, and the bits of the stiffness

@group(0) @binding(1) var<storage, read> lines: array<vec4u>;
@group(0) @binding(2) var<storage, read> steps: array<f32>;

// The distance from this index to the next.
fn step_after(line: vec4u, index: u32) -> f32 {
    if line.z == EVEN {
        return 1.0;
    }
    return steps[line.z + index];
}

// An index's width, and the weights of its differences from the neighbours before and after.
fn difference_at(line: vec4u, index: u32) -> vec3f {
    let sides = vec2f(step_after(line, max(index, 1u) - 1u), step_after(line, min(index, line.x - 2u)));
    let width = (sides.x + sides.y) / 2.0;
    return vec3f(width, select(vec2f(), bitcast<f32>(line.w) / (width * sides), vec2(index > 0u, index + 1u < line.x)));
}
