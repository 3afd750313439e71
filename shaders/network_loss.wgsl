// Judges a batch of scores, as `deviance` in src/backend/network.rs does. If it RECORDS, each score becomes
// its weighted slope, which is also kept by row with the curvature. Otherwise a target's first score becomes
// its weighted deviance, and the others 0.
//
// values: [rows, targets, classes]    weights: [rows, targets]    scores: [members, batch, targets, classes]
// offsets, slopes, curvatures: [rows, members, targets, classes]
// A thread takes one target of one row. Only the padding repeats a row, and it records zeros.

const LOGISTIC = 1u;
const POISSON = 3u;
const MULTINOMIAL = 4u;

@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> values: array<f32>;
@group(0) @binding(3) var<storage, read> weights: array<f32>;
@group(0) @binding(4) var<storage, read> offsets: array<f32>;
@group(0) @binding(5) var<storage, read_write> scores: array<f32>;
@group(0) @binding(6) var<storage, read_write> slopes: array<f32>;
@group(0) @binding(7) var<storage, read_write> curvatures: array<f32>;

@compute @workgroup_size(256)
fn main(place: Place) {
    let at = thread_of(place);
    if at >= params.len {
        return;
    }
    let line = at / params.targets;
    let member = line / params.batch;
    let row = order[member * params.stride + params.first + line % params.batch];
    let output = row * params.targets + at % params.targets;
    let kept = ((row * params.members + member) * params.targets + at % params.targets) * params.classes;
    let first = at * params.classes;

    var log_total = 0.0;
    if LOSS == MULTINOMIAL {
        var top = scores[first] + offsets[kept];
        for (var k = 1u; k < params.classes; k++) {
            top = max(top, scores[first + k] + offsets[kept + k]);
        }
        var total = 0.0;
        for (var k = 0u; k < params.classes; k++) {
            total += exp(scores[first + k] + offsets[kept + k] - top);
        }
        log_total = top + log(total);
    }

    let weight = weights[output];
    var deviance = 0.0;
    for (var k = 0u; k < params.classes; k++) {
        let score = scores[first + k] + offsets[kept + k];
        let value = values[output * params.classes + k];
        var mean = score;
        var curvature = 1.0;
        if LOSS == LOGISTIC {
            let small = exp(-abs(score));
            mean = select(small, 1.0, score > 0.0) / (1.0 + small);
            deviance = 2.0 * (max(score, 0.0) - value * score + log(1.0 + small));
        } else if LOSS == MULTINOMIAL {
            mean = exp(score - log_total);
            deviance += 2.0 * value * (log_total - score);
        } else if LOSS == POISSON {
            let held = min(score, params.largest_log);
            mean = exp(held);
            curvature = (mean + value) / 2.0;
            deviance = 2.0 * (mean - value + value * (log(max(value, 1e-30)) - held));
        } else {
            deviance = (score - value) * (score - value);
        }
        let slope = mean - value;
        if LOSS == LOGISTIC || LOSS == MULTINOMIAL {
            curvature = (mean * (1.0 - mean) + slope * slope) / 2.0;
        }
        if RECORDS == 1u {
            scores[first + k] = weight * slope;
            slopes[kept + k] = weight * slope;
            curvatures[kept + k] = weight * curvature;
        } else {
            scores[first + k] = 0.0;
        }
    }
    if RECORDS == 0u {
        scores[first] = weight * deviance;
    }
}
