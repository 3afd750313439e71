//! Intervals for any completion, by split conformal prediction (Lei et al. 2018).
//!
//! The completion is fitted again without some copies of the real gaps. A model of the size of its
//! errors there gives every cell a scale, and the quantiles of error over scale give the bounds.

mod features;
mod scale_model;
mod score_scale;

use self::features::Features;
pub(crate) use self::features::Filling;
use self::scale_model::ScaleModel;
use self::score_scale::ScoreScale;
use super::Job;
use super::completion::folds::Splitter;
use super::completion::sample::{Aim, Sample};
use super::completion::study::Study;
use super::completion::{ExpectedErrors, Target};
use super::constants::{ENOUGH_ERRORS, ERRORS_IN_A_TAIL, FOLDS, SAMPLE_CELLS, SAMPLE_GROWTH};
use crate::data::{GapMap, Observations, Summary};
use crate::error::{Error, Result};
use crate::model::completion::CompletionParams;

pub(crate) struct Calibration<'a> {
    target: Target<'a>,
    gaps: GapMap,
    scale: ScoreScale,
    model: ScaleModel,
    /// The bounds, as multiples of a cell's scale.
    quantiles: [f64; 2],
    pub expected_error: f64,
    pub expected_errors: ExpectedErrors,
}

impl<'a> Calibration<'a> {
    /// `fill` completes some observations at some cells. Returns `None` if the job was interrupted.
    pub fn of(
        job: &Job,
        target: Target<'a>,
        params: &CompletionParams,
        level: f64,
        fill: impl Fn(&Observations, &Summary, &[usize]) -> Result<Filling>,
    ) -> Result<Option<Self>> {
        let (effort, gaps) = (
            job.effort.factor(),
            GapMap::of(target.seen, target.summary)?,
        );
        let sample = |cells| Sample::of(target, &gaps, cells, Aim::Ranking, job.seed);
        let study = Study::new(job, target, &gaps, &sample(SAMPLE_CELLS)?);
        let (whole, counts) = (sample(f64::INFINITY)?, &study.counts);
        let scale = ScoreScale::new(target.seen, &study.profile, params);
        let affordable = effort * SAMPLE_GROWTH * SAMPLE_CELLS / whole.size(gaps.is_sparse());
        let enough = (effort * ENOUGH_ERRORS / 2.0).max(ERRORS_IN_A_TAIL / (1.0 - level));

        let mut splitter = Splitter::new(&study, &whole, f64::INFINITY, 2);
        let (mut features, mut held_out, mut fills) = (Features::default(), Vec::new(), Vec::new());
        for _ in 0..(affordable as usize).max(2) {
            let Some(fold) = splitter.next_fold() else {
                break;
            };
            job.watch.begin_candidate(0.0);
            let (cells, kinds): (Vec<_>, _) = fold
                .held_out
                .iter()
                .map(|seen| (seen.cell, seen.kind))
                .unzip();
            let summary = Summary::of(&fold.kept)?;
            let filling = fill(&fold.kept, &summary, &cells)?;
            if job.watch.was_interrupted() {
                return Ok(None);
            }
            features.append(Features::of(
                &fold.kept, &summary, &scale, cells, kinds, &filling,
            ));
            held_out.extend(fold.held_out);
            fills.extend(filling.values);
            if counts.independent_errors(&held_out) >= enough {
                break;
            }
        }
        if held_out.is_empty() {
            return Err(Error::data(
                "there are too few observations to calibrate an interval",
            ));
        }

        let pairs = || held_out.iter().zip(&fills);
        let errors: Vec<f64> = pairs().map(|(seen, fill)| fill - seen.value).collect();
        let residuals = pairs().map(|(seen, &fill)| scale.distance(seen.cell, fill, seen.value));
        let residuals: Vec<f64> = residuals.collect();
        // A constant column would make all the others' intervals too narrow.
        let varied = || (0..held_out.len()).filter(|&at| counts.units[held_out[at].column] > 0.0);
        let group = |at: usize| held_out[at].gap % FOLDS;
        let fit_without = |left_out: Option<usize>| {
            let rows: Vec<usize> = varied().filter(|&at| Some(group(at)) != left_out).collect();
            ScaleModel::fit(target.seen.shape(), &features, &residuals, &held_out, &rows)
        };
        // Each score's scale comes from a model that has not seen its gap.
        let scales: Vec<_> = (0..FOLDS)
            .map(|group| fit_without(Some(group)).scales(&features))
            .collect();
        let weights = counts.kind_weights(&held_out);
        let score = |at: usize| {
            (
                residuals[at] / scales[group(at)][at],
                weights[held_out[at].kind as usize],
            )
        };
        Ok(Some(Self {
            quantiles: quantiles(
                varied().map(score).collect(),
                level,
                counts.independent_errors(&held_out),
            ),
            expected_error: counts.expected(&held_out, &errors),
            expected_errors: counts.break_down(target.seen, &held_out, &errors),
            model: fit_without(None),
            target,
            gaps,
            scale,
        }))
    }

    /// The lower and the upper bound of a new observation of each cell.
    pub fn bounds(&self, cells: &[usize], filling: &Filling) -> [Vec<f64>; 2] {
        let Target { seen, summary, .. } = self.target;
        let kinds = cells.iter().map(|&cell| self.gaps.kind(cell)).collect();
        let features = Features::of(seen, summary, &self.scale, cells.to_vec(), kinds, filling);
        let scales = self.model.scales(&features);
        self.quantiles.map(|quantile| {
            let bound = |at: usize| {
                self.scale
                    .moved(cells[at], filling.values[at], quantile * scales[at])
            };
            (0..cells.len()).map(bound).collect()
        })
    }
}

/// The quantiles of weighted scores that hold the `level` between them, and 0. They are a little
/// further out if the scores are worth few `errors`, since a new one may pass them all.
fn quantiles(mut scores: Vec<(f64, f64)>, level: f64, errors: f64) -> [f64; 2] {
    let total: f64 = scores.iter().map(|(_, weight)| weight).sum();
    let mut quantile = |key: fn(f64) -> f64, share: f64| {
        scores.sort_by(|a, b| key(a.0).total_cmp(&key(b.0)));
        let mut left = total * share * (1.0 + 1.0 / errors);
        let reached = scores.iter().find(|(_, weight)| {
            left -= weight;
            left <= 0.0
        });
        reached
            .or(scores.last())
            .map_or(0.0, |&(score, _)| key(score).max(0.0))
    };
    // Too few errors cannot place each bound apart.
    if errors < 10.0 * ERRORS_IN_A_TAIL {
        let size = quantile(f64::abs, level);
        return [-size, size];
    }
    let share = (1.0 + level) / 2.0;
    [
        -quantile(|score| -score, share),
        quantile(|score| score, share),
    ]
}
