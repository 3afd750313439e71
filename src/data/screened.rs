//! Tensors and tables of examples without their codes for a missing value and their wild values.

use std::collections::HashMap;

use ndarray::Array2;

use super::screen::Screen;
use super::tasks::Target;
use super::{Encoder, Features, Indexer, Moments, Observations, Summary, Tasks, is_tall};
use crate::text::strings::quoted;

/// A model's features are taken to have ranged over this many of their scales on each side of the mean.
const FEATURE_REACH: f64 = 5.0;

#[derive(Default)]
pub(crate) struct Screened<'a> {
    /// `None` if every observation stays.
    pub seen: Option<Observations<'a>>,
    /// The cells whose only observation is wild, with that value.
    pub wild: Vec<(usize, f64)>,
    /// The cells whose only observations are codes.
    pub coded: Vec<usize>,
    /// The values that are codes in some slice.
    pub codes: Vec<f64>,
    pub warnings: Vec<String>,
}

impl<'a> Screened<'a> {
    /// A fit that replaces observations `keeps_wild` ones, to mend them.
    pub fn of(seen: &Observations<'a>, summary: &Summary, keeps_wild: bool) -> Self {
        let by_column = matches!(seen.shape(), &[rows, columns] if is_tall(rows, columns));
        let (mode, indexer) = (by_column.then_some(1), Indexer::new(seen.shape()));
        let by_slice = std::cell::LazyCell::new(|| {
            let mut slices = vec![Vec::new(); mode.map_or(1, |mode| seen.shape()[mode])];
            let push = |cell, value| slices[indexer.slice(cell, mode)].push(value);
            seen.visit(0..seen.cell_count(), push);
            slices
        });
        let is_out = |screen: &Screen, value| {
            screen.is_code(value) || (!keeps_wild && screen.is_wild(value))
        };
        let (mut screens, mut warnings) = (Vec::new(), Vec::new());
        for (slice, moments) in summary.by_slice(mode).iter().enumerate() {
            let screen = Screen::of(moments, || by_slice[slice].clone());
            if !screen.codes.is_empty() || screen.range != [moments.least(), moments.greatest()] {
                let subject = mode.map_or("the data".into(), |_| format!("column {slice}"));
                let out = by_slice[slice].iter().filter(|&&at| is_out(&screen, at));
                warnings.extend(screen.warnings(&subject, out.copied()));
            }
            screens.push(screen);
        }
        if warnings.is_empty() {
            return Self::default();
        }
        let (screen_of, mut wild) = (|cell| &screens[indexer.slice(cell, mode)], Vec::new());
        let mut coded = Vec::new();
        seen.visit_cells(|cell, values| match *values {
            [value] if !keeps_wild && screen_of(cell).is_wild(value) => wild.push((cell, value)),
            _ if values.iter().all(|&value| screen_of(cell).is_code(value)) => coded.push(cell),
            _ => {}
        });
        Self {
            seen: Some(seen.without(|cell, value| is_out(screen_of(cell), value))),
            wild,
            coded,
            codes: screens
                .iter()
                .flat_map(|screen| &screen.codes)
                .copied()
                .collect(),
            warnings,
        }
    }
}

impl Tasks {
    /// A copy in which a code or a wild value is blank in a target, and the mean in a feature, with
    /// warnings that say so. New rows for a fitted `encoder` lose only their features' codes.
    /// `None` if there is nothing to change.
    pub(crate) fn screened(&self, encoder: Option<&Encoder>) -> Option<(Self, Vec<String>)> {
        let mut warnings = Vec::new();
        let subject = |name: &str| format!("column {}", quoted(name));
        let is_screened = |name: &String| {
            !self.as_given.contains(name)
                && encoder.is_none_or(|encoder| !encoder.as_given.contains(name))
        };
        // Sparse features are counts and indicators, which have no codes.
        let dense = self.features.dense();
        let (moments, mut features) = (dense.map(column_moments).unwrap_or_default(), None);
        let known: HashMap<&String, usize> = encoder
            .iter()
            .flat_map(|encoder| encoder.numeric.iter().zip(0..))
            .collect();
        let mut codes = Vec::new();
        for (matrix, (at, name)) in dense
            .into_iter()
            .cycle()
            .zip(self.feature_names.iter().enumerate())
        {
            let column = matrix.column(at);
            let values = column.iter().copied().filter(|value| !value.is_nan());
            let (screen, mean) =
                match encoder.map(|encoder| Some(encoder.screen(*known.get(name)?))) {
                    _ if !is_screened(name) => continue,
                    None => (Screen::of(&moments[at], || values.clone().collect()), None),
                    Some(Some((screen, mean))) => (screen, Some(mean)),
                    Some(None) => continue,
                };
            let is_out = |value| screen.is_code(value) || (mean.is_none() && screen.is_wild(value));
            let extremes = [moments[at].least(), moments[at].greatest()];
            if screen.codes.is_empty() && !extremes.into_iter().any(is_out) {
                continue;
            }
            warnings.extend(screen.warnings(&subject(name), values.clone().filter(|&v| is_out(v))));
            let trusted: Moments = values.filter(|&value| !is_out(value)).collect();
            let mean = mean.unwrap_or(trusted.mean());
            let mut column = features
                .get_or_insert_with(|| matrix.clone())
                .column_mut(at);
            column.mapv_inplace(|value| if is_out(value) { mean } else { value });
            codes.extend(screen.codes.iter().map(|&code| (name.clone(), code)));
        }
        let mut copy = features.map(|matrix| Self {
            codes,
            ..self.with_features(Features::Dense(matrix))
        });
        for (at, target) in self.targets.iter().enumerate() {
            let Target::Numbers(name, values) = target else {
                continue;
            };
            let screen = Screen::of_column(values.iter().copied());
            let is_out = |value| screen.is_code(value) || screen.is_wild(value);
            if is_screened(name) && self.trials.is_none() && values.iter().copied().any(is_out) {
                warnings.extend(screen.warnings(&subject(name), values.iter().copied()));
                let blanked = values
                    .iter()
                    .map(|&at| if is_out(at) { f64::NAN } else { at });
                copy.get_or_insert_with(|| self.clone()).targets[at] =
                    Target::Numbers(name.clone(), blanked.collect());
            }
        }
        Some((copy?, warnings))
    }
}

/// Blanks are passed over. It goes row by row, as the features lie in memory.
fn column_moments(matrix: &Array2<f64>) -> Vec<Moments> {
    let mut moments = vec![Moments::default(); matrix.ncols()];
    for row in matrix.rows() {
        let pairs = moments.iter_mut().zip(row).filter(|pair| !pair.1.is_nan());
        pairs.for_each(|(moments, &value)| moments.add(value));
    }
    moments
}

impl Encoder {
    /// A numeric feature's screen for new rows, and its mean.
    fn screen(&self, at: usize) -> (Screen, f64) {
        let name = &self.numeric[at];
        let (mean, reach) = (self.means[at], FEATURE_REACH * self.scales[at]);
        let codes = self.codes.iter().filter(|code| code.0 == *name);
        let screen = Screen {
            codes: codes.map(|code| code.1).collect(),
            range: [mean - reach, mean + reach],
        };
        (screen, mean)
    }
}
