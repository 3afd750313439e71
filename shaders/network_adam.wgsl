// One step of AdamW, and of the running average of the weights.
//
// All arrays: [len]. A thread updates one weight.

@group(0) @binding(1) var<storage, read> gradient: array<f32>;
@group(0) @binding(2) var<storage, read_write> weights: array<f32>;
@group(0) @binding(3) var<storage, read_write> means: array<f32>;
@group(0) @binding(4) var<storage, read_write> squares: array<f32>;
@group(0) @binding(5) var<storage, read_write> average: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at < params.len {
        let slope = gradient[at] + params.least;
        let mean = means[at] + params.to_mean * (slope - means[at]);
        let square = squares[at] + params.to_square * (slope * slope - squares[at]);
        let weight = params.keep * weights[at] - params.rate * mean / (sqrt(square) + params.epsilon);
        means[at] = mean;
        squares[at] = square;
        weights[at] = weight;
        average[at] += params.follow * (weight - average[at]);
    }
}
