//! The variables that a table's column is modelled as, and the fill that their values stand for.
//!
//! A column is numbers here, with NaN for what is unknown. A label is its index.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Encoding {
    /// No variable. Every fill is this value, if there is one.
    Omitted(Option<f64>),
    Real,
    Whole,
    /// One variable, and a fill is the nearest of these rising values.
    OneOf(Vec<f64>),
    /// An indicator of each value but the first, which stands for all that have none.
    Indicators(Vec<f64>),
    /// The sine and the cosine of degrees.
    Angle {
        is_whole: bool,
    },
}

/// Each label's score, given those of the indicators. The first label has what they leave of 1.
fn scores(indicators: &[f64]) -> impl Iterator<Item = f64> + Clone {
    let first = 1.0 - indicators.iter().sum::<f64>();
    [first].into_iter().chain(indicators.iter().copied())
}

/// The position of the label with the highest score, where 0 is the one without an indicator.
pub(crate) fn likeliest(indicators: &[f64]) -> usize {
    let best = scores(indicators)
        .enumerate()
        .max_by(|a, b| a.1.total_cmp(&b.1));
    best.map_or(0, |best| best.0)
}

impl Encoding {
    /// The number of variables.
    pub fn width(&self) -> usize {
        match self {
            Self::Omitted(_) => 0,
            Self::Indicators(values) => values.len().saturating_sub(1),
            Self::Angle { .. } => 2,
            _ => 1,
        }
    }

    pub fn variable(&self, at: usize, value: f64) -> f64 {
        match self {
            Self::Indicators(values) if !value.is_nan() => f64::from(value == values[at + 1]),
            Self::Angle { .. } if at == 0 => value.to_radians().sin(),
            Self::Angle { .. } => value.to_radians().cos(),
            _ => value,
        }
    }

    /// The value that the column can have which is nearest to these `variables`.
    pub fn decode(&self, variables: &[f64]) -> f64 {
        match self {
            _ if variables.iter().any(|value| value.is_nan()) => f64::NAN,
            Self::Omitted(fill) => fill.unwrap_or(f64::NAN),
            Self::Real => variables[0],
            // Adding zero turns -0 into 0.
            Self::Whole => variables[0].round() + 0.0,
            Self::OneOf(values) => {
                let distance = |value: f64| (value - variables[0]).abs();
                let above = values.partition_point(|&value| value < variables[0]);
                let nearest = values[above.saturating_sub(1)..].iter().take(2).copied();
                let nearest = nearest.min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
                nearest.unwrap_or(f64::NAN)
            }
            Self::Indicators(values) => values.get(likeliest(variables)).map_or(f64::NAN, |at| *at),
            Self::Angle { is_whole } => {
                let degrees = variables[0].atan2(variables[1]).to_degrees();
                (if *is_whole { degrees.round() } else { degrees }).rem_euclid(360.0) + 0.0
            }
        }
    }

    /// The column's interval at this `level`, from its variables' fills and bounds. An angle's may
    /// pass 0 or 360.
    pub fn decode_interval(&self, fills: &[f64], bounds: [&[f64]; 2], level: f64) -> [f64; 2] {
        let fill = self.decode(fills);
        match self {
            Self::Indicators(values) => {
                let chances = values.iter().zip(scores(fills));
                let likely = chances.filter(|(_, chance)| *chance > (1.0 - level) / 2.0);
                likely.fold([fill; 2], |[low, high], (&value, _)| {
                    [low.min(value), high.max(value)]
                })
            }
            Self::Angle { .. } => {
                let reach = |at: usize| (bounds[1][at] - bounds[0][at]) / 2.0;
                let sine = reach(0).hypot(reach(1)) / fills[0].hypot(fills[1]);
                let degrees = if sine < 1.0 {
                    sine.asin().to_degrees()
                } else {
                    180.0
                };
                [fill - degrees, fill + degrees]
            }
            _ => bounds.map(|bound| self.decode(bound)),
        }
    }
}
