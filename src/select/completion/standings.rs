//! The trials so far, with their errors on the same held-out cells, the best first.

use ndarray::{Array1, Array2};

use super::portfolio::{is_after_the_race, is_baseline};
use super::study::Study;
use crate::backend::{Purpose, Workload};
use crate::data::{Center, KINDS, Preparation};
use crate::model::completion::{CompletionParams, CompletionRecipe, Penalty};
use crate::model::cp::Soundness;
use crate::select::Candidate;
use crate::select::blend::Stack;
use crate::select::choice::Trial;
use crate::select::constants::{
    BASE_BUDGET, COST_PENALTY, LEAST_GAIN, MINOR_SHARE, NEARLY_EXACT, NOISE_OVER_OFFSET,
    NOISE_TRAINING_SHARE, WORTHWHILE_GAIN,
};
use crate::select::held_out::HeldOut;

#[derive(Clone)]
pub(super) struct Record {
    pub trial: Trial<CompletionParams>,
    /// Of each held-out cell, in the data's units.
    pub errors: Vec<f64>,
    /// The weighted loss in each kind of gap.
    pub losses: [f64; KINDS],
    /// On the criterion's scale: the error of its offset alone, and that on cells which the fit saw.
    pub offset_error: f64,
    pub training_error: f64,
    /// Of a fit to the whole tensor.
    pub fit_cost: f64,
    pub soundness: Option<Soundness>,
}

impl Record {
    pub fn recipe(&self) -> &CompletionRecipe {
        &self.trial.recipe
    }

    pub fn criterion(&self) -> f64 {
        self.trial.criterion
    }

    /// A criterion below this is as good as exact.
    pub fn floor(&self) -> f64 {
        NEARLY_EXACT * self.offset_error
    }
}

/// Which of the report's baselines these settings are, if any.
pub(super) fn baseline_name(params: &CompletionParams) -> Option<&'static str> {
    is_baseline(params.penalty).then_some(match params.center {
        _ if params.period.is_some() => "profile",
        _ if params.penalty != Penalty::OFFSET_ALONE => "smooth",
        Some(Center::Effects) => "effects",
        _ => "mean",
    })
}

pub(super) struct Standings<'a> {
    pub study: &'a Study<'a>,
    pub cells: Vec<HeldOut>,
    weights: Vec<f64>,
    /// A robust fit is scored by absolute errors, since its held-out values are corrupt too.
    pub is_robust: bool,
    pub records: Vec<Record>,
}

impl<'a> Standings<'a> {
    pub fn new(study: &'a Study<'a>, cells: Vec<HeldOut>, is_robust: bool) -> Self {
        Self {
            study,
            weights: study.counts.choosing_weights(&cells, &[]),
            cells,
            is_robust,
            records: Vec::new(),
        }
    }

    fn losses_of(&self, errors: &[f64]) -> [f64; KINDS] {
        let mut losses = [0.0; KINDS];
        for ((cell, weight), &error) in self.cells.iter().zip(&self.weights).zip(errors) {
            let size = self.study.counts.scaled(cell, error).abs();
            losses[cell.kind as usize] += weight * if self.is_robust { size } else { size * size };
        }
        losses
    }

    fn loss_to_error(&self, loss: f64) -> f64 {
        if self.is_robust { loss } else { loss.sqrt() }
    }

    /// The weighted error, in the columns' units.
    pub fn error_of(&self, errors: &[f64]) -> f64 {
        self.loss_to_error(self.losses_of(errors).iter().sum())
    }

    /// Scores a record and ranks it, unless its errors are not finite. On a tie the cheaper fit leads.
    pub fn add(&mut self, mut record: Record) {
        record.losses = self.losses_of(&record.errors);
        let least_cost = Preparation::least_cost(self.study.target.summary.count);
        let penalty = COST_PENALTY * (record.fit_cost / least_cost).ln_1p();
        let criterion = (1.0 + penalty) * self.loss_to_error(record.losses.iter().sum());
        record.trial.criterion = criterion;
        record.trial.error = self.study.counts.expected(&self.cells, &record.errors);
        if criterion.is_finite() {
            let rank = self
                .records
                .partition_point(|other| other.criterion() <= criterion);
            self.records.insert(rank, record);
        }
    }

    /// Ranks again, with less weight on the gaps that every record fills badly.
    pub fn reweigh(&mut self) {
        let records = std::mem::take(&mut self.records);
        let errors = Vec::from_iter(records.iter().map(|record| &record.errors[..]));
        self.weights = self.study.counts.choosing_weights(&self.cells, &errors);
        records.into_iter().for_each(|record| self.add(record));
    }

    /// Adds the errors on another fold, if it has the leader's. Records that it lacks drop out.
    pub fn append(&mut self, other: Self) -> bool {
        if self.study.job.watch.stopped() || other.record_of(self.records[0].recipe()).is_none() {
            return false;
        }
        self.records.retain_mut(|record| {
            let more = other.record_of(record.recipe());
            more.map(|more| record.errors.extend(&more.errors))
                .is_some()
        });
        self.cells.extend(other.cells);
        self.reweigh();
        true
    }

    pub fn record_of(&self, recipe: &CompletionRecipe) -> Option<&Record> {
        self.records.iter().find(|record| record.recipe() == recipe)
    }

    pub fn best(&self, suits: impl Fn(&CompletionParams) -> bool) -> Option<&Record> {
        self.records
            .iter()
            .find(|record| suits(&record.recipe().params))
    }

    pub fn best_of(&self, penalty: Penalty) -> Option<&Record> {
        self.best(|params| params.penalty == penalty)
    }

    /// The record's error over the least. If it is close to the best in one kind of gap, a blend can use
    /// it there alone, so the square of that ratio counts too.
    pub fn error_ratio(&self, record: &Record) -> f64 {
        let shares = self.study.counts.shares();
        let in_kind = |kind: usize| {
            let losses = self.records.iter().map(|other| other.losses[kind]);
            self.loss_to_error(record.losses[kind] / losses.fold(f64::INFINITY, f64::min))
                .powi(2)
        };
        let kinds = (0..KINDS).filter(|&kind| shares[kind] >= MINOR_SHARE);
        // With no error at all, 0 / 0 is a tie.
        let overall = (record.criterion() / self.records[0].criterion()).max(1.0);
        kinds.map(in_kind).fold(overall, f64::min)
    }

    /// Whether the leader is exact, or explains most of the data and fits its training cells little
    /// better than the held-out ones. What is left is then noise.
    pub fn is_at_noise(&self) -> bool {
        self.records.first().is_some_and(|leader| {
            let criterion = leader.criterion();
            criterion <= leader.floor()
                || (!is_baseline(leader.recipe().params.penalty)
                    && criterion < NOISE_OVER_OFFSET * leader.offset_error
                    && leader.training_error > NOISE_TRAINING_SHARE * criterion)
        })
    }

    /// Ratings are mostly noise, so the test above never passes on them. Draws of an ample rank that beat the
    /// baselines have found the rest, and one fit of the same factors does not beat their mean.
    pub fn is_at_the_noise_of_ratings(&self) -> bool {
        let baseline = self
            .best(|params| is_baseline(params.penalty))
            .map_or(0.0, Record::criterion);
        let is_done = |leader: &Record| {
            leader.recipe().params.penalty == Penalty::COMPONENTS
                && leader.criterion() < (1.0 - WORTHWHILE_GAIN) * baseline
        };
        self.study.profile.structure.is_like_ratings()
            && self.study.effort <= 1.0
            && self.records.first().is_some_and(is_done)
    }

    /// How many independent normal errors the leader's are worth. Heavy tails make them worth fewer.
    pub fn effective_errors(&self) -> f64 {
        let (counts, errors) = (&self.study.counts, &self.records[0].errors);
        let square = |(cell, &error)| counts.scaled(cell, error).powi(2);
        let squares: Array1<f64> = self.cells.iter().zip(errors).map(square).collect();
        let normality = 2.0 * squares.mean().unwrap_or(0.0).powi(2) / squares.var(0.0);
        counts.independent_errors(&self.cells) * normality.min(1.0)
    }

    /// The rank of the best record with each key.
    pub fn best_by<K: PartialEq>(
        &self,
        key: impl Fn(&CompletionParams) -> Option<K>,
    ) -> Vec<usize> {
        let keys = self.records.iter().map(|record| key(&record.trial.params));
        let keys: Vec<Option<K>> = keys.collect();
        let is_first = |&rank: &usize| keys[rank].is_some() && !keys[..rank].contains(&keys[rank]);
        (0..keys.len()).filter(is_first).collect()
    }

    pub fn stack(&self, members: &[usize]) -> Stack<'_> {
        self.stack_under(&self.weights, members)
    }

    fn stack_under(&self, weights: &[f64], members: &[usize]) -> Stack<'_> {
        let error = |(row, member): (usize, usize)| {
            let error = self.records[members[member]].errors[row];
            weights[row].sqrt() * self.study.counts.scaled(&self.cells[row], error)
        };
        Stack {
            cells: &self.cells,
            are_numbers: &self.study.counts.are_numbers,
            errors: Array2::from_shape_fn((self.cells.len(), members.len()), error),
        }
    }

    /// The ranks of the records that are worth a part in the blend. A robust fit stands alone, so that
    /// its outliers are those of the result.
    pub fn blend_members(&self) -> Vec<usize> {
        if self.is_robust {
            return vec![0];
        }
        let usual_cost = self.records[0].fit_cost.max(BASE_BUDGET);
        let price = |rank: usize| {
            // One that was tried outside the budget has been judged worth its cost already.
            let Record {
                trial, fit_cost, ..
            } = &self.records[rank];
            let for_cost = if is_after_the_race(trial.params.penalty) {
                0.0
            } else {
                COST_PENALTY * fit_cost / usual_cost
            };
            (LEAST_GAIN + for_cost.min(MINOR_SHARE / 2.0)) / self.study.job.effort.factor()
        };
        let everyone: Vec<usize> = (0..self.records.len()).collect();
        let helpful = self.stack(&everyone).select(price);
        // Each must also help in more than the leader's few worst gaps.
        let leader = &self.records[0].errors[..];
        let weights = self.study.counts.choosing_weights(&self.cells, &[leader]);
        let kept = self
            .stack_under(&weights, &helpful)
            .select(|at| price(helpful[at]));
        let mut members = Vec::from_iter(kept.into_iter().map(|at| helpful[at]));
        // Offsets cost next to nothing, and let a column or a kind of gap fall back on its mean.
        let is_offset = |params: &CompletionParams| params.penalty == Penalty::OFFSET_ALONE;
        members.extend(self.best_by(|params| baseline_name(params).filter(|_| is_offset(params))));
        members.sort_unstable();
        members.dedup();
        members
    }

    /// Keeps the leader. Under `auto` it also keeps the blend's members, the baselines, the best
    /// other method if that is close, and any that may be behind by chance.
    pub fn keep_finalists(&mut self, is_auto: bool) {
        let mut kept = vec![0];
        if is_auto {
            let ratio = |rank: usize| self.records[rank].criterion() / self.records[0].criterion();
            let methods = self.best_by(|params| Some(params.penalty));
            kept.extend(
                methods
                    .get(1)
                    .filter(|&&rank| ratio(rank) <= 1.0 + MINOR_SHARE),
            );
            // Two standard errors of an RMSE.
            let chance = (2.0 / self.study.counts.independent_errors(&self.cells)).sqrt();
            kept.extend(
                methods
                    .into_iter()
                    .filter(|&rank| ratio(rank) <= 1.0 + chance),
            );
            kept.extend(self.blend_members());
            kept.extend(self.best_by(baseline_name));
        }
        let ranked = std::mem::take(&mut self.records).into_iter().enumerate();
        let finalists = ranked.filter(|(rank, _)| kept.contains(rank));
        self.records = finalists.map(|(_, record)| record).collect();
    }

    /// Of fitting every record to the whole tensor.
    pub fn final_workloads(&self) -> Vec<Workload> {
        let (shape, count) = (
            self.study.target.seen.shape(),
            self.study.target.summary.count,
        );
        let workload = |record: &Record| record.recipe().workload(shape, count, Purpose::Result);
        self.records.iter().map(workload).collect()
    }

    /// Each method's best, and each baseline.
    pub fn candidates(&self, round: usize) -> Vec<Candidate<CompletionParams>> {
        let ranks = self.best_by(|params| Some((params.penalty, baseline_name(params))));
        let candidate = |rank: usize| self.records[rank].trial.candidate(round);
        ranks.into_iter().map(candidate).collect()
    }
}
