//! Intervals for any completion, by split conformal prediction. Lei et al. 2018.
//!
//! The completion is fitted again without some copies of the real gaps. A model of the size of its
//! errors there gives every cell a scale, and their quantiles over that scale give the bounds.

mod features;
mod scale;

use self::features::{Features, FittingScale};
use self::scale::ScaleModel;
use super::expected::{Census, Tag};
use super::holdout::{Dealer, information};
use super::look::FirstLook;
use super::sample::{Aim, Sample};
use super::{ExpectedErrors, Target};
use crate::data::{GapMap, Indexer, Observations, Summary};
use crate::error::{Error, Result};
use crate::model::completion::CompletionParams;
use crate::select::Job;

/// The cells of the sample that is looked at.
const LOOKED_AT: f64 = 220_000.0;
/// Folds are taken until they are worth this many independent errors, and more for a high level.
const INFORMATION: f64 = 2000.0;
const BEYOND_THE_BOUNDS: f64 = 50.0;
/// They may have this many cells between them, or else be two.
const MOST_CELLS: f64 = 1e6;
/// Each score's scale comes from a model that was fitted to all but one of this many groups of gaps.
const GROUPS: usize = 4;
/// With errors worth this many, the two bounds are found apart.
const ENOUGH_FOR_SKEW: f64 = 500.0;

/// What a completion gives for some cells.
pub(crate) struct Filling {
    pub values: Vec<f64>,
    /// The weighted deviation of a blend's parts. It is empty for a single method.
    pub disagreement: Vec<f32>,
    /// The deviation under the heaviest part that has a model of its own errors, if any has.
    pub deviations: Vec<f32>,
    /// Every cell, if the fit was dense.
    pub whole: Option<Vec<f64>>,
}

/// Completes these observations at these cells.
pub(crate) type Fill<'a> = &'a dyn Fn(&Observations, &Summary, &[usize]) -> Result<Filling>;

pub(crate) struct Calibration<'a> {
    target: Target<'a>,
    gaps: GapMap,
    ordered: Vec<usize>,
    fitting: FittingScale,
    model: ScaleModel,
    /// The bounds, in scales from the fill.
    reach: [f64; 2],
    pub expected_error: f64,
    pub expected_errors: ExpectedErrors,
}

impl<'a> Calibration<'a> {
    /// `None` if the job was interrupted.
    pub fn of(
        job: &Job,
        target: Target<'a>,
        params: &CompletionParams,
        level: f64,
        fill: Fill,
    ) -> Result<Option<Self>> {
        let gaps = GapMap::of(target.seen, target.summary);
        let look = FirstLook::of(
            target,
            &Sample::of(target, &gaps, LOOKED_AT, Aim::Ranking, job.seed),
            job.effort.factor(),
        );
        let (census, whole) = (
            Census::of(target, &gaps, &look),
            Sample::whole(target.seen, &gaps),
        );
        let (fitting, ordered) = (
            FittingScale::new(target.seen, &look, params),
            look.modes.ordered,
        );
        let mut dealer = Dealer::new(job, target, &whole, &census, &ordered, 2);

        let size = if gaps.is_sparse() {
            target.summary.count
        } else {
            target.seen.cell_count()
        };
        let effort = job.effort.factor();
        let (most, enough) = (
            (effort * MOST_CELLS / size as f64).max(2.0),
            (effort * INFORMATION).max(BEYOND_THE_BOUNDS / (1.0 - level)),
        );
        let (mut features, mut tags, mut errors, mut misses) =
            (Features::default(), Vec::new(), Vec::new(), Vec::new());
        for _ in 0..most as usize {
            let Some((fold, own_tags)) = (tags.is_empty() || information(&census, &tags) < enough)
                .then(|| dealer.deal())
                .flatten()
            else {
                break;
            };
            job.watch.begin_candidate(0.0);
            let (cells, summary) = (&fold.held_out.cells, Summary::of(&fold.kept)?);
            let filling = fill(&fold.kept, &summary, cells)?;
            if job.watch.was_interrupted() {
                return Ok(None);
            }
            let kinds = own_tags.iter().map(|tag| tag.kind).collect();
            features.append(Features::of(
                &fold.kept,
                &summary,
                &ordered,
                &fitting,
                (cells, kinds),
                &filling,
            ));
            for ((&cell, &truth), &value) in
                cells.iter().zip(&fold.held_out.values).zip(&filling.values)
            {
                errors.push(value - truth);
                misses.push(fitting.forward(cell, truth) - fitting.forward(cell, value));
            }
            tags.extend(own_tags);
        }
        if tags.is_empty() {
            return Err(Error::data(
                "there are too few observations to calibrate an interval",
            ));
        }

        let (indexer, weights) = (Indexer::new(target.seen.shape()), census.weights(&tags));
        // A constant column would make all the others' intervals too narrow.
        let varied = |at: usize| census.units[tags[at].column] > 0.0;
        let fit = |left_out: Option<usize>| {
            let used = |&at: &usize| varied(at) && Some(tags[at].gap % GROUPS) != left_out;
            ScaleModel::fit(
                &indexer,
                &features,
                &misses,
                &tags,
                &(0..tags.len()).filter(used).collect::<Vec<_>>(),
            )
        };
        let scales: Vec<Vec<f64>> = (0..GROUPS)
            .map(|group| fit(Some(group)).scales(&indexer, &features))
            .collect();
        let score = |(at, tag): (usize, &Tag)| {
            varied(at).then(|| {
                (
                    misses[at] / scales[tag.gap % GROUPS][at],
                    weights[tag.kind as usize],
                )
            })
        };
        let reach = reach(
            tags.iter().enumerate().filter_map(score).collect(),
            level,
            information(&census, &tags),
        );
        let (expected_error, expected_errors) = (
            census.expected(&tags, &errors),
            census.break_down(target.seen, &tags, &errors),
        );
        let model = fit(None);
        drop(dealer);
        drop(whole);
        Ok(Some(Self {
            target,
            gaps,
            ordered,
            fitting,
            model,
            reach,
            expected_error,
            expected_errors,
        }))
    }

    /// The lower and the upper bound of a new observation of each cell.
    pub fn bounds(&self, cells: &[usize], filling: &Filling) -> [Vec<f64>; 2] {
        let Target { seen, summary, .. } = self.target;
        let kinds = cells.iter().map(|&cell| self.gaps.kind(cell)).collect();
        let features = Features::of(
            seen,
            summary,
            &self.ordered,
            &self.fitting,
            (cells, kinds),
            filling,
        );
        let scales = self.model.scales(&Indexer::new(seen.shape()), &features);
        self.reach.map(|reach| {
            let bound = |((&cell, &value), scale): ((&usize, &f64), &f64)| {
                self.fitting.moved(cell, value, reach * scale)
            };
            cells
                .iter()
                .zip(&filling.values)
                .zip(&scales)
                .map(bound)
                .collect()
        })
    }
}

/// The quantiles of weighted scores that hold the `level` between them, and 0. They are a little
/// further out for few scores, since a new one may pass them all.
fn reach(mut scores: Vec<(f64, f64)>, level: f64, information: f64) -> [f64; 2] {
    let total: f64 = scores.iter().map(|score| score.1).sum();
    let mut quantile = |turn: fn(f64) -> f64, share: f64| {
        scores.sort_by(|a, b| turn(a.0).total_cmp(&turn(b.0)));
        let mut left = total * share * (1.0 + 1.0 / information);
        let reached = scores.iter().find(|score| {
            left -= score.1;
            left <= 0.0
        });
        reached
            .or(scores.last())
            .map_or(0.0, |score| turn(score.0).max(0.0))
    };
    if information < ENOUGH_FOR_SKEW {
        let size = quantile(f64::abs, level);
        return [-size, size];
    }
    let share = (1.0 + level) / 2.0;
    [
        -quantile(|score| -score, share),
        quantile(|score| score, share),
    ]
}
