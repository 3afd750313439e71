//! Fits new levels to a few rows. The shared weights, the trained levels and the priors stay fixed.

use ndarray::{Array2, ArrayView1, Axis, concatenate, s};

use super::terms::Levels;
use super::{Effects, HierarchicalMethod, Place, Reading, Sample, TargetModel};
use crate::backend::Engine;
use crate::data::Loss;
use crate::error::Result;
use crate::solver::{Limits, Run};

impl TargetModel {
    /// Drops the levels that were adapted.
    pub fn forget_adapted(&mut self) {
        for term in self.parts.iter_mut().flat_map(|part| &mut part.terms) {
            let (trained, effects) = (term.trained(), &mut term.effects);
            term.levels.truncate(trained * term.grouping.columns.len());
            effects.means.slice_collapse(s![..trained, ..]);
            effects.covariances.slice_collapse(s![..trained, .., ..]);
            effects.memberships.slice_collapse(s![..trained, ..]);
        }
    }

    /// Fits the levels of `reading` that it lacks. Rows with a blank target are passed over.
    pub fn grow(
        &mut self,
        (method, loss): (&dyn HierarchicalMethod, Loss),
        (engine, limits): (&Engine, &Limits),
        reading: &Reading,
        [targets, weights]: [ArrayView1<f64>; 2],
    ) -> Result<Run> {
        let first = self.first();
        let places = first.places(&reading.codes, targets.len());
        let rows: Vec<usize> = (0..targets.len())
            .filter(|&row| !targets[row].is_nan())
            .collect();
        let offsets = self.means(reading, &places).select(Axis(0), &rows);
        let new_levels = |(at, term): (usize, &super::Term)| {
            let is_new = |row: usize| places[[row, at]] == Place::Unseen;
            let levels = Levels::of(
                reading,
                &term.grouping.columns,
                rows.iter().copied(),
                is_new,
            );
            (levels.count > 0).then(|| (at, (term.grouping.clone(), levels)))
        };
        let (grown, terms): (Vec<usize>, Vec<_>) = first
            .terms
            .iter()
            .enumerate()
            .filter_map(new_levels)
            .unzip();
        if grown.is_empty() {
            return Ok(Run::new());
        }
        let is_regression = loss == Loss::Squared;
        let spread = if is_regression {
            first.spreads.dispersion.sqrt()
        } else {
            1.0
        };
        let target = |(at, &row): (usize, &usize)| match is_regression {
            true => (targets[row] - offsets[[at, 0]]) / spread,
            false => targets[row],
        };
        let sample = Sample {
            rows: reading.rows.select(Axis(0), &rows),
            scales: Vec::new(),
            shared: Vec::new(),
            terms,
            loss,
            likelihood: None,
            parts: self.parts.len(),
            contrasts: first.contrasts(),
            targets: rows.iter().enumerate().map(target).collect(),
            weights: rows
                .iter()
                .map(|&row| weights[row] / first.spreads.mean_weight)
                .collect(),
            mean_weight: first.spreads.mean_weight,
            offsets: match is_regression {
                true => Array2::zeros(offsets.dim()),
                false => offsets.clone(),
            },
            centre: 0.0,
            spread,
        };
        let (found, run) = method.adapt(engine, first, &sample, limits)?;
        for (part, found) in self.parts.iter_mut().zip(found) {
            for ((&at, mut effects), (_, levels)) in grown.iter().zip(found).zip(&sample.terms) {
                let term = &mut part.terms[at];
                effects.rescale(spread);
                term.levels.extend_from_slice(&levels.codes);
                term.effects = Effects {
                    means: concatenate![Axis(0), term.effects.means, effects.means],
                    covariances: concatenate![
                        Axis(0),
                        term.effects.covariances,
                        effects.covariances
                    ],
                    memberships: concatenate![
                        Axis(0),
                        term.effects.memberships,
                        effects.memberships
                    ],
                };
            }
        }
        Ok(run)
    }
}
