// Updates each entry x from the same entry of up to three arrays a, b and c, and sums two terms.
// `Entrywise` in the backend gives the formula of each OPERATION.
//
// a, b, c, updated: [len]    partials: [workgroups] pairs
// A workgroup strides over the array, four entries to a thread, and leaves one pair of sums.

@group(0) @binding(1) var<storage, read> first: array<vec4u>;
@group(0) @binding(2) var<storage, read> second: array<vec4f>;
@group(0) @binding(3) var<storage, read> third: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> updated: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> partials: array<vec2f>;

const FILL = 0u;
const COMBINE = 1u;
const MULTIPLY = 2u;
const DIVIDE = 3u;
const PSEUDO_INVERT = 4u;
const DOT = 5u;
const EXP = 6u;
const POWER = 7u;
const RELAX = 8u;
const REFLECT = 9u;
const FIT_CELLS = 10u;
const LOSS_PROX = 11u;
const SOFT_GAIN = 12u;
const LOSS_SLOPE = 13u;
const LOG = 14u;
const ROOT = 15u;
const LARGER = 16u;
const QUOTIENT = 17u;
const MISS = 18u;
const OBSERVED = 19u;
const LOSS_CURVATURE = 20u;

struct Outcome {
    value: vec4f,
    first_term: vec4f,
    second_term: vec4f,
}

fn plain(value: vec4f) -> Outcome {
    return Outcome(value, vec4f(), vec4f());
}

fn operate(x: vec4f, a_bits: vec4u, b: vec4f, c: vec4f) -> Outcome {
    let a = bitcast<vec4f>(a_bits);
    let k = vec4f(params.k0, params.k1, params.k2, params.k3);
    switch OPERATION {
        case FILL: {
            return plain(vec4f(k.x));
        }
        case COMBINE: {
            let value = select(vec4f(), k.x * x, k.x != 0.0) + k.y * a + k.z * b + k.w * c;
            return Outcome(value, value * value, vec4f());
        }
        case MULTIPLY: {
            return plain(x * a);
        }
        case DIVIDE: {
            return plain(x / (a + k.x));
        }
        case PSEUDO_INVERT: {
            return plain(select(vec4f(), 1.0 / a, a > k.x * x));
        }
        case DOT: {
            return Outcome(x, x * a, x * x);
        }
        case EXP: {
            return plain(exp(x));
        }
        case LOG: {
            return plain(log(x));
        }
        case ROOT: {
            return plain(sqrt(x));
        }
        case LARGER: {
            return plain(max(x, a));
        }
        case OBSERVED: {
            return plain(vec4f(are_observed(a_bits)));
        }
        case POWER: {
            // `pow` is undefined for a negative base.
            var value = vec4f(1.0);
            for (var trip = 0u; trip < u32(k.x); trip++) {
                value *= x;
            }
            return plain(value);
        }
        case RELAX: {
            return Outcome(a + a - x + k.x * (b - a), (b - a) * (b - a), a * a);
        }
        case QUOTIENT: {
            return plain(select(vec4f(), x / a, a > max(k.x * b, vec4f(k.y))));
        }
        case MISS: {
            let held = clamp(select(x, k.x * round(x / k.x), k.x > 0.0), vec4f(k.y), vec4f(k.z));
            let miss = select(vec4f(), held - a, are_observed(a_bits));
            return Outcome(x, miss * miss, vec4f());
        }
        case REFLECT: {
            return Outcome(a - k.x * (x - a), k.y * (a - b) * (a - b), k.y * (x - a) * (x - a));
        }
        case FIT_CELLS: {
            return plain(fit_cells(x, a_bits, select(vec4f(1.0), b, INPUTS > 1u), k.x, k.y));
        }
        case LOSS_PROX: {
            return plain(loss_prox(a, x, k.x));
        }
        case SOFT_GAIN: {
            return plain(select(vec4f(), 1.0 - k.x / x, x > vec4f(k.x)));
        }
        case LOSS_CURVATURE: {
            return plain(b * loss_curvature(x));
        }
        case LOSS_SLOPE, default: {
            return Outcome(b * loss_slope(a, x), b * loss_value(a, x), vec4f());
        }
    }
}

@compute @workgroup_size(256)
fn main(place: Place) {
    var sums = vec2f();
    for (var at = thread_of(place); 4u * at < params.len; at += 256u * params.workgroups) {
        var a = vec4u();
        var b = vec4f();
        var c = vec4f();
        if INPUTS > 0u { a = first[at]; }
        if INPUTS > 1u { b = second[at]; }
        if INPUTS > 2u { c = third[at]; }
        let x = updated[at];
        let outcome = operate(x, a, b, c);
        let valid = within(at, params.len);
        if OPERATION != DOT {
            updated[at] = select(x, outcome.value, valid);
        }
        sums += vec2f(total_of(outcome.first_term, valid), total_of(outcome.second_term, valid));
    }
    if SUMMING == 1u {
        let total = workgroup_sum(place.thread, sums);
        if place.thread == 0u {
            partials[workgroup_of(place)] = total;
        }
    }
}
