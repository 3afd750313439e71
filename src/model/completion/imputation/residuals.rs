//! How one variable's values lie around their predictions, from which its gaps are drawn.
//!
//! As in predictive mean matching, a draw takes after held-out entries of a similar prediction. So it has the
//! variable's skew and spread there, whatever the model assumed. Only quantiles are kept, and no row.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

/// The entries are cut into this many bins by their predictions, if each then has the fewest.
const MOST_BINS: usize = 16;
const FEWEST_IN_A_BIN: usize = 25;
const MOST_QUANTILES: usize = 64;
/// An extreme value that has this share of the entries, such as no cigarettes, is drawn as it is.
const PILED: f64 = 0.1;

/// A held-out entry and its prediction.
#[derive(Clone, Copy)]
pub(super) struct Predicted {
    pub value: f64,
    pub mean: f64,
    pub deviation: f64,
}

impl Predicted {
    pub fn residual(&self) -> f64 {
        (self.value - self.mean) / self.deviation
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Bin {
    /// Its greatest prediction.
    end: f64,
    /// The share that is on the pile, and quantiles of the others' residuals, in deviations.
    piled: f64,
    quantiles: Vec<f64>,
}

/// Without bins, the residuals are normal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Residuals {
    pile: Option<f64>,
    bins: Vec<Bin>,
}

impl Residuals {
    pub fn of(mut entries: Vec<Predicted>) -> Self {
        entries.retain(|entry| entry.residual().is_finite());
        entries.sort_by(|a, b| a.mean.total_cmp(&b.mean));
        let (values, len) = (entries.iter().map(|entry| entry.value), entries.len());
        let count_of = |end: &f64| values.clone().filter(|value| value == end).count();
        let ends = [f64::min, f64::max].map(|pick| values.clone().reduce(pick));
        let pile = ends
            .into_iter()
            .flatten()
            .max_by_key(count_of)
            .filter(|end| count_of(end) as f64 >= (PILED * len as f64).max(3.0));
        let count = (len / FEWEST_IN_A_BIN).min(MOST_BINS);
        let bin = |at: usize| {
            let entries = &entries[at * len / count..(at + 1) * len / count];
            let mut others = Vec::from_iter(
                entries
                    .iter()
                    .filter(|entry| Some(entry.value) != pile)
                    .map(Predicted::residual),
            );
            others.sort_by(f64::total_cmp);
            // The means of equal parts keep the bin's own mean, and with it the weight of its tails.
            let parts = MOST_QUANTILES.min(others.len());
            let mean = |part: usize| {
                ndarray::aview1(
                    &others[part * others.len() / parts..(part + 1) * others.len() / parts],
                )
                .mean()
            };
            Bin {
                end: entries[entries.len() - 1].mean,
                piled: 1.0 - others.len() as f64 / entries.len() as f64,
                quantiles: (0..parts).filter_map(mean).collect(),
            }
        };
        Self {
            pile,
            bins: (0..count).map(bin).collect(),
        }
    }

    pub fn draw(&self, mean: f64, deviation: f64, random: &mut ChaCha8Rng) -> f64 {
        let bin = self
            .bins
            .iter()
            .find(|bin| mean <= bin.end)
            .or(self.bins.last());
        let pile = self
            .pile
            .filter(|_| bin.is_some_and(|bin| random.random::<f64>() < bin.piled));
        let residual = bin.and_then(|bin| bin.quantiles.choose(random).copied());
        pile.unwrap_or_else(|| {
            mean + deviation * residual.unwrap_or_else(|| random.sample(rand_distr::StandardNormal))
        })
    }
}
