// Judges a batch of scores against a table's columns, as `ColumnScoring` in src/backend/network.rs describes.
// With SLOPES, each score becomes its weighted slope. Otherwise a column's first score becomes its weighted
// deviance, and the others 0.
//
// values, weights: [rows, variables]    scores: [members, batch, variables]    starts: [labels + 1]
// A thread takes one column of one row: a number, or all the indicators of a label.

@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> starts: array<u32>;
@group(0) @binding(3) var<storage, read> values: array<f32>;
@group(0) @binding(4) var<storage, read> weights: array<f32>;
@group(0) @binding(5) var<storage, read_write> scores: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at >= params.len {
        return;
    }
    let line = at / params.columns;
    let column = at % params.columns;
    let row = order[line / params.batch * params.stride + params.first + line % params.batch] * params.variables;
    let own = line * params.variables;
    if column < starts[0] {
        let error = scores[own + column] - values[row + column];
        let slope = clamp(error, -params.limit, params.limit);
        scores[own + column] = weights[row + column] * select(slope * (2.0 * error - slope), slope, SLOPES == 1u);
        return;
    }

    let first = starts[column - starts[0]];
    let end = starts[column - starts[0] + 1u];
    var top = 0.0;
    for (var k = first; k < end; k++) {
        top = max(top, scores[own + k]);
    }
    var total = exp(-top);
    for (var k = first; k < end; k++) {
        total += exp(scores[own + k] - top);
    }
    let log_total = top + log(total);
    let weight = weights[row + first];
    var deviance = 2.0 * log_total;
    for (var k = first; k < end; k++) {
        let score = scores[own + k];
        deviance -= 2.0 * values[row + k] * score;
        scores[own + k] = select(0.0, weight * (exp(score - log_total) - values[row + k]), SLOPES == 1u);
    }
    if SLOPES == 0u {
        scores[own + first] = weight * deviance;
    }
}
