// The losses of a prediction f against a target y, chosen by LOSS. Labels are -1 and 1.

const SQUARED = 0u;
const LOGISTIC = 1u;
const POISSON = 3u;

// 1 / (1 + exp(-x)), with x clamped to avoid overflow.
fn sigmoid(x: vec4f) -> vec4f {
    return 1.0 / (1.0 + exp(clamp(-x, vec4f(-60.0), vec4f(60.0))));
}

fn loss_value(y: vec4f, f: vec4f) -> vec4f {
    if LOSS == SQUARED {
        return (y - f) * (y - f);
    }
    if LOSS == LOGISTIC {
        return max(-y * f, vec4f()) + log(1.0 + exp(-abs(y * f)));
    }
    if LOSS == POISSON {
        return 2.0 * (exp(min(f, vec4f(60.0))) - y + y * (log(max(y, vec4f(1e-30))) - f));
    }
    return max(1.0 - y * f, vec4f());
}

fn loss_slope(y: vec4f, f: vec4f) -> vec4f {
    if LOSS == SQUARED {
        return 2.0 * (f - y);
    }
    if LOSS == LOGISTIC {
        return -y * sigmoid(-(y * f));
    }
    if LOSS == POISSON {
        return 2.0 * (exp(min(f, vec4f(60.0))) - y);
    }
    return select(vec4f(), -y, y * f < vec4f(1.0));
}

fn loss_curvature(f: vec4f) -> vec4f {
    if LOSS == LOGISTIC {
        return sigmoid(f) * sigmoid(-f);
    }
    if LOSS == POISSON {
        return 2.0 * exp(min(f, vec4f(60.0)));
    }
    return vec4f(2.0);
}

// The minimiser of t loss(y, .) + (. - f)^2 / 2.
fn loss_prox(y: vec4f, f: vec4f, t: f32) -> vec4f {
    if LOSS == SQUARED {
        return (f + 2.0 * t * y) / (1.0 + 2.0 * t);
    }
    if LOSS == POISSON {
        // The root of x + 2 t exp(x) = goal, which Newton's method approaches from above.
        let goal = f + 2.0 * t * y;
        var x = min(goal, log(max(goal / (2.0 * t), vec4f(1.0))));
        for (var trip = 0u; trip < 24u; trip++) {
            let pull = 2.0 * t * exp(x);
            x -= (x + pull - goal) / (1.0 + pull);
        }
        return x;
    }
    let start = y * f;
    // A blank label is 0, and its loss is flat.
    let blank = y == vec4f();
    if LOSS == LOGISTIC {
        // From the inflection at 0, Newton's method approaches the root from one side.
        var margin = clamp(vec4f(), start, start + t);
        for (var trip = 0u; trip < 24u; trip++) {
            let p = sigmoid(-margin);
            margin -= (margin - start - t * p) / (1.0 + t * p * (1.0 - p));
        }
        return select(y * margin, f, blank);
    }
    return select(y * clamp(vec4f(1.0), start, start + t), f, blank);
}
