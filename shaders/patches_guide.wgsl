// The mean of each place's channels.
//
// estimate: [places, channels]    guide: [places]

@group(0) @binding(1) var<storage, read> estimate: array<f32>;
@group(0) @binding(2) var<storage, read_write> guide: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at >= params.places {
        return;
    }
    var sum = 0.0;
    for (var channel = 0u; channel < params.channels; channel++) {
        sum += estimate[at * params.channels + channel];
    }
    guide[at] = sum / f32(params.channels);
}
