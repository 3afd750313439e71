//! The posterior of a linear function of a task's weights, such as a row's prediction.

use std::collections::HashMap;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::{Hierarchy, Reading};

/// The rows whose shared part is one matrix product.
const BAND: usize = 512;

/// The level of a term to which a row belongs, if any.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Level(u32),
    /// Its effects are a new draw from the prior.
    Unseen,
    /// The term is left out.
    Outside,
}

pub(crate) struct WeightPosterior {
    /// The mean of each contrast.
    pub mean: Array1<f64>,
    pub covariance: Array2<f64>,
    /// The variance of a typical contrast that comes from known levels, and from unseen ones.
    pub random: f64,
    pub unseen: f64,
    /// Its loadings on the columns of [`Hierarchy::loadings`], with a row for each contrast.
    loadings: Array2<f64>,
}

/// Adds `left' block right` for each pair of contrasts, where the sides are a row's features in two terms.
fn add_form(
    row: ArrayView1<f64>,
    [left, right]: [&[usize]; 2],
    block: ArrayView2<f64>,
    out: &mut Array2<f64>,
) {
    let contrasts = out.nrows();
    for (at, line) in block.rows().into_iter().enumerate() {
        let value = row[left[at / contrasts]];
        for other in (0..contrasts).filter(|_| value != 0.0) {
            let terms = right
                .iter()
                .enumerate()
                .map(|(place, &feature)| row[feature] * line[place * contrasts + other]);
            out[[at % contrasts, other]] += value * terms.sum::<f64>();
        }
    }
}

impl Hierarchy {
    /// For each row of the reading, its place in each term. Columns past the reading's are left out.
    pub fn places(&self, codes: &[Vec<Option<u32>>], rows: usize) -> Array2<Place> {
        let mut places = Array2::from_elem((rows, self.terms.len()), Place::Outside);
        for (term, mut places) in self.terms.iter().zip(places.columns_mut()) {
            let columns = &term.grouping.columns;
            if columns.iter().all(|&column| column < codes.len()) {
                let levels: HashMap<&[u32], u32> =
                    term.levels.chunks(columns.len()).zip(0..).collect();
                let mut key = Vec::new();
                for (row, place) in places.iter_mut().enumerate() {
                    key.clear();
                    key.extend(columns.iter().map_while(|&column| codes[column][row]));
                    *place = levels
                        .get(&key[..])
                        .map_or(Place::Unseen, |&level| Place::Level(level));
                }
            }
        }
        places
    }

    /// A task's effects, summed over the terms: features by contrasts.
    pub fn departure(&self, places: ArrayView1<Place>) -> Array2<f64> {
        let (mut sum, contrasts) = (Array2::zeros(self.shared.dim()), self.contrasts());
        for (term, &place) in self.terms.iter().zip(places) {
            let Place::Level(level) = place else { continue };
            for (at, effect) in term.effects.means.row(level as usize).iter().enumerate() {
                sum[[term.grouping.features[at / contrasts], at % contrasts]] += effect;
            }
        }
        sum
    }

    /// A task's probability of belonging to each cluster, if there are any.
    pub fn memberships(&self, places: ArrayView1<Place>) -> Option<Vec<f64>> {
        let shares = &self.clusters.as_ref()?.shares;
        Some(match places[0] {
            Place::Level(level) => self.terms[0]
                .effects
                .memberships
                .row(level as usize)
                .to_vec(),
            _ => shares.clone(),
        })
    }

    /// The part of each row's posterior that is the same in every task.
    pub fn shared_posteriors(&self, rows: ArrayView2<f64>) -> Vec<WeightPosterior> {
        let (contrasts, factor_cols) = (self.contrasts(), self.loadings.ncols());
        let by_feature = self
            .loadings
            .to_shape((rows.ncols(), contrasts * factor_cols))
            .expect("the shapes agree");
        let (means, loadings) = (rows.dot(&self.shared), rows.dot(&by_feature));
        let outside = self
            .span
            .as_ref()
            .zip(self.spreads.shared_prior)
            .map(|(span, prior)| {
                (rows.pow2().sum_axis(Axis(1)) - rows.dot(&span.t()).pow2().sum_axis(Axis(1)))
                    * prior
            });
        let posterior = |row: usize| WeightPosterior {
            mean: means.row(row).to_owned(),
            covariance: Array2::eye(contrasts)
                * outside
                    .as_ref()
                    .map_or(0.0, |variances| variances[row].max(0.0)),
            random: 0.0,
            unseen: 0.0,
            loadings: Array2::from_shape_vec((contrasts, factor_cols), loadings.row(row).to_vec())
                .expect("the shapes agree"),
        };
        (0..rows.nrows()).map(posterior).collect()
    }

    /// Adds the terms to a row's shared posterior.
    pub fn posterior(
        &self,
        shared: &WeightPosterior,
        row: ArrayView1<f64>,
        places: ArrayView1<Place>,
    ) -> WeightPosterior {
        let contrasts = self.contrasts();
        let (mut mean, mut loadings) = (shared.mean.clone(), shared.loadings.clone());
        let mut known = shared.covariance.clone();
        let mut unseen = Array2::zeros((contrasts, contrasts));
        for (term, &place) in self.terms.iter().zip(places) {
            let features = &term.grouping.features[..];
            let level = match place {
                Place::Level(level) => level as usize,
                Place::Unseen => {
                    add_form(row, [features; 2], term.prior.view(), &mut unseen);
                    continue;
                }
                Place::Outside => continue,
            };
            add_form(
                row,
                [features; 2],
                term.effects.covariances.index_axis(Axis(0), level),
                &mut known,
            );
            for (at, effect) in term.effects.means.row(level).iter().enumerate() {
                let value = row[features[at / contrasts]];
                mean[at % contrasts] += value * effect;
                if value != 0.0 && level < term.trained() {
                    loadings
                        .row_mut(at % contrasts)
                        .scaled_add(value, &term.loadings.slice(s![level, at, ..]));
                }
            }
            for (parent, blocks) in &term.parents {
                if level < term.trained() && matches!(places[*parent], Place::Level(_)) {
                    let mut cross = Array2::zeros(known.dim());
                    let parent_features = &self.terms[*parent].grouping.features;
                    add_form(
                        row,
                        [features, parent_features],
                        blocks.index_axis(Axis(0), level),
                        &mut cross,
                    );
                    known = known + &cross + cross.t();
                }
            }
        }
        let random = loadings
            .slice(s![.., ..self.spreads.random_sources])
            .fold(0.0, |sum, entry| sum + entry * entry);
        let factored =
            Array2::from_shape_fn(known.dim(), |(a, b)| loadings.row(a).dot(&loadings.row(b)));
        WeightPosterior {
            random: (known.diag().sum() + random).max(0.0) / contrasts as f64,
            unseen: unseen.diag().sum() / contrasts as f64,
            covariance: known + unseen + factored,
            mean,
            loadings,
        }
    }

    /// Calls `take` with each row's posterior, its exposure included, and its `per_row` entries of `out`.
    pub fn for_each_posterior<T: Send>(
        &self,
        reading: &Reading,
        places: &Array2<Place>,
        (out, per_row): (&mut [T], usize),
        take: impl Fn(WeightPosterior, &mut [T]) + Sync,
    ) {
        out.par_chunks_mut(BAND * per_row)
            .enumerate()
            .for_each(|(band, out)| {
                let rows = band * BAND..band * BAND + out.len() / per_row;
                let shared = self.shared_posteriors(reading.rows.slice(s![rows.clone(), ..]));
                for ((row, shared), out) in rows.zip(shared).zip(out.chunks_mut(per_row)) {
                    let mut posterior =
                        self.posterior(&shared, reading.rows.row(row), places.row(row));
                    posterior.mean += reading.offsets[row];
                    take(posterior, out);
                }
            });
    }
}
