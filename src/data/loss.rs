//! The losses of multi-task models. `shaders/shared/losses.wgsl` is their twin.

super::choice! {
    /// The loss of a prediction `f` against a target `y`. Classes count as -1 and 1.
    #[derive(Default)]
    Loss as "loss" {
        /// `(y - f)^2`.
        #[default]
        Squared = "squared",
        /// `log(1 + exp(-y f))`.
        Logistic = "logistic",
        /// `max(0, 1 - y f)`.
        Hinge = "hinge",
    }
}

impl Loss {
    #[inline(always)]
    pub(crate) fn value_and_slope(self, y: f64, f: f64) -> (f64, f64) {
        let margin = y * f;
        match self {
            Self::Squared => ((y - f) * (y - f), 2.0 * (f - y)),
            Self::Logistic => (
                (-margin).max(0.0) + (-margin.abs()).exp().ln_1p(),
                -y / (1.0 + margin.exp()),
            ),
            Self::Hinge => ((1.0 - margin).max(0.0), if margin < 1.0 { -y } else { 0.0 }),
        }
    }

    /// The minimiser of `t loss(y, .) + (. - f)^2 / 2`.
    #[inline(always)]
    pub(crate) fn prox(self, y: f64, f: f64, t: f64) -> f64 {
        let start = y * f;
        match self {
            Self::Squared => (f + 2.0 * t * y) / (1.0 + 2.0 * t),
            // A blank label is 0, and its loss is flat.
            _ if y == 0.0 => f,
            Self::Hinge => y * 1f64.max(start).min(start + t),
            Self::Logistic => {
                // From the inflection at 0, Newton's method approaches the root from one side.
                let mut margin = 0f64.max(start).min(start + t);
                for _ in 0..60 {
                    let doubt = 1.0 / (1.0 + margin.exp());
                    let step = (margin - start - t * doubt) / (1.0 + t * doubt * (1.0 - doubt));
                    margin -= step;
                    // The error left is about the square of this step.
                    if step.abs() < 1e-6 {
                        break;
                    }
                }
                y * margin
            }
        }
    }

    /// A bound on the second derivative. The hinge has none, and borrows the logistic's as a scale.
    pub(crate) fn curvature(self) -> f64 {
        if self == Self::Squared { 2.0 } else { 0.25 }
    }
}
