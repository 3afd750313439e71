// Adds up each row's pieces, and parts the sum into those of z z', z r and r^2.
//
// firsts: [rows + 1]    partials: [pieces, width + 1, width + 1]
// curvatures: [rows, width, width]    pulls: [rows, width]    squares: [rows]. A thread adds up one entry.

@group(0) @binding(1) var<storage, read> firsts: array<u32>;
@group(0) @binding(2) var<storage, read> partials: array<f32>;
@group(0) @binding(3) var<storage, read_write> curvatures: array<f32>;
@group(0) @binding(4) var<storage, read_write> pulls: array<f32>;
@group(0) @binding(5) var<storage, read_write> squares: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let entry = thread_of(place);
    let width = params.width;
    let order = width + 1u;
    let j = entry % order;
    let i = entry / order % order;
    let row = entry / order / order;
    if entry >= params.entries || j > i {
        return;
    }
    var sum = 0.0;
    for (var piece = firsts[row]; piece < firsts[row + 1u]; piece++) {
        sum += partials[(piece * order + i) * order + j];
    }
    if i < width {
        curvatures[(row * width + i) * width + j] = sum;
        curvatures[(row * width + j) * width + i] = sum;
    } else if j < width {
        pulls[row * width + j] = sum;
    } else {
        squares[row] = sum;
    }
}
