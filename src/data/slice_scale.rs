//! The scale on which each slice of one mode is fitted, and the range that its fills keep to.

use serde::{Deserialize, Serialize};

use super::preparation::{Preparation, Transform, transformed};
use super::{Indexer, Observations};

/// A slice with fewer observations takes the bounds of the whole tensor.
const FEWEST_FOR_BOUNDS: usize = 10;
/// An error on the log scale grows without limit, so such fills stop at this multiple of the
/// largest observation.
const LOG_CEILING: f64 = 3.0;

/// The transform and the bounds of one slice, or of the whole tensor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Rule {
    pub transform: Option<Transform>,
    /// Both ends are finite, since JSON has no infinity.
    pub range: [f64; 2],
}

/// A rule for each slice that is scaled or bounded separately, or else a single rule. A transform that is
/// undefined on some observation is skipped, so that settings chosen on one data set suit the next.
pub(super) fn rules(seen: &Observations, preparation: &Preparation) -> Vec<Rule> {
    let (transforms, natural_bounds) = (&preparation.transforms[..], preparation.natural_bounds);
    let mode = preparation.apart(seen);
    let indexer = Indexer::new(seen.shape());
    let mut spans = vec![(0, f64::MAX, f64::MIN); mode.map_or(1, |mode| seen.shape()[mode])];
    seen.visit(0..seen.cell_count(), |cell, value| {
        let span = &mut spans[indexer.slice(cell, mode)];
        *span = (span.0 + 1, span.1.min(value), span.2.max(value));
    });
    let whole = spans.iter().fold((0, f64::MAX, f64::MIN), |all, span| {
        (all.0 + span.0, all.1.min(span.1), all.2.max(span.2))
    });
    let rule = |(index, &span): (usize, &(usize, f64, f64))| {
        let (_, least, most) = if span.0 < FEWEST_FOR_BOUNDS {
            whole
        } else {
            span
        };
        let wanted = match (transforms, mode) {
            ([for_all], _) => *for_all,
            (_, Some(mode)) => transforms
                .get(seen.axes[mode].place(index))
                .copied()
                .flatten(),
            (_, None) => None,
        };
        // Slices that share a mean and a spread must share their transform.
        let is_scaled_alone = preparation.scale_by.is_some() && span.0 > 0;
        let lowest = if is_scaled_alone { span.1 } else { whole.1 };
        let transform = wanted.filter(|_| transformed(wanted, lowest).is_finite());
        let variable = mode.and_then(|mode| seen.axes[mode].variable(index));
        let given = variable.and_then(|variable| preparation.column_bounds.get(&variable.name));
        let range = match transform {
            _ if let Some([low, high]) = given => {
                [low.unwrap_or(f64::MIN), high.unwrap_or(f64::MAX)]
            }
            _ if natural_bounds && least == most => [least, most],
            _ if !natural_bounds || least < 0.0 => [f64::MIN, f64::MAX],
            Some(Transform::Log) => [0.0, LOG_CEILING * most],
            _ => [0.0, f64::MAX],
        };
        Rule { transform, range }
    };
    spans.iter().enumerate().map(rule).collect()
}
