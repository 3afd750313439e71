//! Intervals for any completion, by split conformal prediction (Lei et al. 2018).
//!
//! The completion is fitted again without some copies of the real gaps. A model of the size of its
//! errors there gives every cell a scale, and the quantiles of error over scale give the bounds.

mod features;
mod scale_model;
mod score_scale;

pub(crate) use self::features::Filling;
pub(super) use self::scale_model::ScaleModel;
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
        let (effort, seen) = (job.effort.factor(), target.seen);
        let gaps = GapMap::of(seen, target.summary)?;
        let sample = |cells| Sample::of(target, &gaps, cells, Aim::Ranking, job.seed);
        let study = Study::new(job, target, &gaps, &sample(SAMPLE_CELLS)?);
        let (whole, counts) = (sample(f64::INFINITY)?, &study.counts);
        let scale = ScoreScale::new(target, &study.profile, params);
        let affordable = effort * SAMPLE_GROWTH * SAMPLE_CELLS / whole.size(gaps.is_sparse());
        let enough = (effort * ENOUGH_ERRORS / 2.0).max(ERRORS_IN_A_TAIL / (1.0 - level));

        let mut splitter = Splitter::new(&study, &whole, f64::INFINITY, 2);
        let (mut features, mut held_out, mut fills) = (Vec::new(), Vec::new(), Vec::new());
        for fold in std::iter::from_fn(|| splitter.next_fold()).take((affordable as usize).max(2)) {
            job.watch.begin_candidate(0.0);
            let cells: Vec<usize> = fold.held_out.iter().map(|seen| seen.cell).collect();
            let summary = Summary::of(&fold.kept)?;
            let filling = fill(&fold.kept, &summary, &cells)?;
            if job.watch.was_interrupted() {
                return Ok(None);
            }
            let kind_at = |at: usize| fold.held_out[at].kind;
            let more = features::measure(&fold.kept, &summary, &scale, &cells, kind_at, &filling);
            features.resize(more.len(), Vec::new());
            for (sizes, more) in features.iter_mut().zip(more) {
                sizes.extend(more);
            }
            held_out.extend(fold.held_out);
            fills.extend(filling.values);
            if counts.independent_errors(&held_out) >= enough {
                break;
            }
        }
        if held_out.is_empty() {
            let reason = "there are too few observations to calibrate an interval";
            return Err(Error::data(reason));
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
            ScaleModel::fit(seen.shape(), &features, &residuals, &held_out, &rows)
        };
        // Each score's scale comes from a model that has not seen its gap.
        let models: Vec<_> = (0..FOLDS).map(|group| fit_without(Some(group))).collect();
        let weights = counts.kind_weights(&held_out);
        let score = |at: usize| {
            let scale = models[group(at)].scale(held_out[at].cell, &features, at);
            (
                residuals[at] / scale,
                weights[held_out[at].kind as usize] * held_out[at].weight,
            )
        };
        let independent = counts.independent_errors(&held_out);
        Ok(Some(Self {
            quantiles: quantiles(varied().map(score).collect(), level, independent),
            expected_error: counts.expected(&held_out, &errors),
            expected_errors: counts.break_down(seen, &held_out, &errors),
            model: fit_without(None),
            target,
            gaps,
            scale,
        }))
    }

    /// The lower and the upper bound of a new observation of each cell.
    pub fn bounds(&self, cells: &[usize], filling: &Filling) -> [Vec<f64>; 2] {
        let Target { seen, summary, .. } = self.target;
        let kind_at = |at: usize| self.gaps.kind(cells[at]);
        let features = features::measure(seen, summary, &self.scale, cells, kind_at, filling);
        let scale_at = |at: usize| self.model.scale(cells[at], &features, at);
        let scales: Vec<f64> = (0..cells.len()).map(scale_at).collect();
        let (scale, fills) = (&self.scale, &filling.values);
        self.quantiles.map(|quantile| {
            let bound = |at: usize| scale.moved(cells[at], fills[at], quantile * scales[at]);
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
        let reached = reached.or(scores.last());
        reached.map_or(0.0, |&(score, _)| key(score).max(0.0))
    };
    // Too few errors cannot place each bound apart.
    if errors < 10.0 * ERRORS_IN_A_TAIL {
        let size = quantile(f64::abs, level);
        return [-size, size];
    }
    let share = (1.0 + level) / 2.0;
    let below = quantile(|score| -score, share);
    [-below, quantile(|score| score, share)]
}
