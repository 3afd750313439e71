//! The losses of multi-task models. `shaders/shared/losses.wgsl` has the same for the GPU, and numbers them
//! in this order.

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
        /// The deviance of a count, `2 (m - y + y log(y / m))`, where `m` is `exp(f)` times the exposure.
        Poisson = "poisson",
        /// Minus the logarithm of the softmax of the right class, for any number of classes.
        Multinomial = "multinomial",
    }
}

super::choice! {
    /// What a validated error measures.
    Metric as "metric" {
        /// The root mean square error.
        Rmse = "rmse",
        /// The mean of minus the logarithm of the right class's probability.
        LogLoss = "log-loss",
        /// The mean hinge loss.
        Hinge = "hinge",
        /// The mean Poisson deviance.
        Deviance = "deviance",
    }
}

const NO_SINGLE_SCORE: &str = "no penalised model admits the multinomial loss";

impl Loss {
    /// Whether its targets are classes.
    pub fn is_classifier(self) -> bool {
        !matches!(self, Self::Squared | Self::Poisson)
    }

    pub(crate) fn metric(self) -> Metric {
        match self {
            Self::Squared => Metric::Rmse,
            Self::Logistic | Self::Multinomial => Metric::LogLoss,
            Self::Hinge => Metric::Hinge,
            Self::Poisson => Metric::Deviance,
        }
    }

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
            Self::Poisson => {
                let (mean, log_term) = (
                    f.min(300.0).exp(),
                    if y > 0.0 { y * (y.ln() - f) } else { 0.0 },
                );
                (2.0 * (mean - y + log_term), 2.0 * (mean - y))
            }
            Self::Multinomial => unreachable!("{NO_SINGLE_SCORE}"),
        }
    }

    /// The minimiser of `t loss(y, .) + (. - f)^2 / 2`.
    #[inline(always)]
    pub(crate) fn prox(self, y: f64, f: f64, t: f64) -> f64 {
        let start = y * f;
        match self {
            Self::Squared => (f + 2.0 * t * y) / (1.0 + 2.0 * t),
            Self::Poisson => {
                // The root of `x + 2 t exp(x) = goal`, which Newton's method approaches from above.
                let goal = f + 2.0 * t * y;
                let mut x = goal.min((goal / (2.0 * t)).max(1.0).ln());
                for _ in 0..60 {
                    let pull = 2.0 * t * x.exp();
                    let step = (x + pull - goal) / (1.0 + pull);
                    x -= step;
                    if step.abs() < 1e-6 {
                        break;
                    }
                }
                x
            }
            Self::Multinomial => unreachable!("{NO_SINGLE_SCORE}"),
            // A blank label is 0, and its loss is flat.
            _ if y == 0.0 => f,
            Self::Hinge => y * 1f64.max(start).min(start + t),
            Self::Logistic => {
                // From the inflection at 0, Newton's method approaches the root from one side.
                let mut margin = 0f64.max(start).min(start + t);
                for _ in 0..60 {
                    let sigmoid = 1.0 / (1.0 + margin.exp());
                    let step =
                        (margin - start - t * sigmoid) / (1.0 + t * sigmoid * (1.0 - sigmoid));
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

    /// The second derivative of a smooth loss, which does not depend on the target.
    #[inline(always)]
    pub(crate) fn curvature_at(self, f: f64) -> f64 {
        match self {
            Self::Logistic => 0.5 / (1.0 + f.cosh()),
            Self::Poisson => 2.0 * f.min(300.0).exp(),
            _ => 2.0,
        }
    }

    /// A bound on the second derivative. The hinge has none, and borrows the logistic's as a scale.
    pub(crate) fn curvature(self) -> f64 {
        if self == Self::Squared { 2.0 } else { 0.25 }
    }
}
