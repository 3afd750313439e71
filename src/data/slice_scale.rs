//! The scale on which each slice of one mode is fitted, and the range that its fills keep to.

use serde::{Deserialize, Serialize};

use super::preparation::{Preparation, Transform, transformed};
use super::{Indexer, Observations};

/// A slice with fewer observations takes the bounds of the whole tensor.
const FEWEST_FOR_BOUNDS: usize = 10;
/// An error on the log scale grows without limit, so such fills stop at this multiple of the
/// largest observation.
const LOG_CEILING: f64 = 3.0;

/// Values pile up on a limit if it has this share of them, and this many.
const PILE_SHARE: f64 = 0.01;
const LEAST_PILE: usize = 4;
/// Whole numbers within this span are a scale of ratings, whose ends are limits however rare they are.
const WIDEST_SCALE: f64 = 10.0;

/// The extremes of some observations, with how many lie on each.
#[derive(Clone, Copy)]
struct Span {
    count: usize,
    ends: [(f64, usize); 2],
    is_whole: bool,
}

impl Span {
    const EMPTY: Self = Self {
        count: 0,
        ends: [(f64::MAX, 0), (f64::MIN, 0)],
        is_whole: true,
    };

    #[inline]
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.is_whole &= other.is_whole;
        for ((end, other), side) in self.ends.iter_mut().zip(other.ends).zip([-1.0, 1.0]) {
            if side * other.0 >= side * end.0 {
                *end = (other.0, other.1 + if other.0 == end.0 { end.1 } else { 0 });
            }
        }
    }

    /// The least and the greatest value, if each is a limit that values pile up on.
    fn limits(&self) -> [Option<f64>; 2] {
        let span = self.ends[1].0 - self.ends[0].0;
        let is_scale =
            self.is_whole && span <= WIDEST_SCALE && self.count as f64 >= WIDEST_SCALE * span;
        let pile = LEAST_PILE.max((PILE_SHARE * self.count as f64) as usize);
        self.ends
            .map(|(end, count)| (is_scale || count >= pile).then_some(end))
    }
}

/// The transform and the bounds of one slice, or of the whole tensor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
    let mut spans = vec![Span::EMPTY; mode.map_or(1, |mode| seen.shape()[mode])];
    seen.visit(0..seen.cell_count(), |cell, value| {
        spans[indexer.slice(cell, mode)].merge(Span {
            count: 1,
            ends: [(value, 1); 2],
            is_whole: value == value as i32 as f64,
        });
    });
    let mut whole = Span::EMPTY;
    spans.iter().for_each(|&span| whole.merge(span));
    let rule = |(index, span): (usize, &Span)| {
        let measured = if span.count < FEWEST_FOR_BOUNDS {
            &whole
        } else {
            span
        };
        let [(least, _), (most, _)] = measured.ends;
        let wanted = match (transforms, mode) {
            ([for_all], _) => *for_all,
            (_, Some(mode)) => transforms
                .get(seen.axes[mode].place(index))
                .copied()
                .flatten(),
            (_, None) => None,
        };
        // Slices that share a mean and a spread must share their transform.
        let is_scaled_alone = preparation.scale_by.is_some() && span.count > 0;
        let lowest = if is_scaled_alone { span } else { &whole }.ends[0].0;
        let transform = wanted.filter(|_| transformed(wanted, lowest).is_finite());
        let variable = mode.and_then(|mode| seen.axes[mode].variable(index));
        let given = variable.and_then(|variable| preparation.column_bounds.get(&variable.name));
        let range = match transform {
            _ if let Some([low, high]) = given => {
                [low.unwrap_or(f64::MIN), high.unwrap_or(f64::MAX)]
            }
            _ if !natural_bounds => [f64::MIN, f64::MAX],
            _ if least == most => [least, most],
            _ => {
                // Slices in one unit share a scale, such as the stars that each film is given.
                let [low, high] = if variable.is_some() { measured } else { &whole }.limits();
                let floor = if least < 0.0 { f64::MIN } else { 0.0 };
                let is_logged = transform == Some(Transform::Log);
                let ceiling = if is_logged {
                    LOG_CEILING * most
                } else {
                    f64::MAX
                };
                [low.unwrap_or(floor), high.unwrap_or(ceiling)]
            }
        };
        Rule { transform, range }
    };
    spans.iter().enumerate().map(rule).collect()
}
