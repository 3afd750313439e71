//! The candidates that are left, with their errors on the same held-out cells, and the plan that they give.

use std::collections::BTreeMap;

use ndarray::Array1;

use super::blend::{Evidence, blended};
use super::judge::Judge;
use super::{SMALL_JOB, baseline_name, is_simple};
use crate::backend::DeviceKind;
use crate::model::completion::{CompletionParams, CompletionRecipe, Part, Penalty};
use crate::select::completion::expected::{Census, Tag};
use crate::select::completion::holdout::information;
use crate::select::completion::{Plan, Target};
use crate::select::walk::Validator;
use crate::select::{Candidate, Choice, Effort};

/// A further fit must lower the error by this share, and by as much again for each small job's worth
/// of its cost, up to the second share.
const LEAST_GAIN: [f64; 2] = [0.0015, 0.012];
/// A method within this multiple of the leader's error is worth another round.
const CLOSE: f64 = 1.05;
/// The share of the error that a blend may gain by luck, over the root of the number of errors; and its cap.
const LUCK: f64 = 0.8;
const MOST_LUCK: f64 = 0.02;
/// A part with less weight everywhere is dropped.
const LEAST_WEIGHT: f64 = 0.04;
/// What an interrupted job can still fit, in multiplications.
const A_MOMENT: f64 = 8e9;
/// The standard errors that tell two candidates apart.
const APART: f64 = 2.0;

#[derive(Clone)]
pub(super) struct Finalist {
    pub recipe: CompletionRecipe,
    /// In the data's units.
    params: CompletionParams,
    errors: Vec<f64>,
    device: DeviceKind,
    /// Of a fit to the whole tensor.
    pub cost: f64,
    /// Of the shortest such fit that is worth having.
    least_cost: f64,
}

pub(super) struct Finalists<'a> {
    census: &'a Census,
    effort: Effort,
    tags: Vec<Tag>,
    weights: Vec<f64>,
    /// The best first.
    pub all: Vec<Finalist>,
}

impl<'a> Finalists<'a> {
    /// The best trial of each method, on each scale, in each form and with each kind of offset.
    pub fn of(judge: &Judge, census: &'a Census) -> Self {
        let key = |params: &CompletionParams| {
            (
                params.penalty,
                params.transforms.clone(),
                params.scale_by,
                params.slice_modes,
                params.clusters,
                params
                    .lags
                    .clone()
                    .map(|lags| (lags, params.subject_mode, params.period)),
                baseline_name(params),
            )
        };
        let mut all: Vec<Finalist> = Vec::new();
        for record in judge.records() {
            let recipe = record.recipe().clone();
            if all
                .iter()
                .all(|other| key(&other.recipe.params) != key(&recipe.params))
            {
                let cost = recipe
                    .method()
                    .cost(&recipe, judge.fits.shape, judge.fits.count);
                // A simple fill is close to its answer after one iteration.
                let least_cost = match is_simple(&recipe.params) {
                    true => cost.set_up + cost.iteration,
                    false => cost.of_fit(),
                };
                all.push(Finalist {
                    recipe,
                    params: record.trial.params.clone(),
                    errors: record.errors.clone(),
                    device: record.trial.device,
                    cost: cost.of_fit(),
                    least_cost,
                });
            }
        }
        Self {
            census,
            effort: judge.job().effort,
            tags: judge.tags.clone(),
            weights: census.steady_weights(
                &judge.tags,
                all.first().map_or(&[], |leader| &leader.errors),
            ),
            all,
        }
    }

    fn evidence(&self, members: &[usize]) -> Evidence<'_> {
        Evidence::new(
            &self.tags,
            self.census,
            &self.weights,
            &self.errors(members),
        )
    }

    fn errors(&self, members: &[usize]) -> Vec<&[f64]> {
        members.iter().map(|&at| &self.all[at].errors[..]).collect()
    }

    fn everyone(&self) -> Vec<usize> {
        (0..self.all.len()).collect()
    }

    fn criterion(&self, finalist: &Finalist) -> f64 {
        self.census.criterion(
            &self.tags,
            &self.weights,
            &finalist.errors,
            finalist.params.robust,
            |_| true,
        )
    }

    /// The first of those that have each `key`.
    fn firsts<K: PartialEq>(&self, key: impl Fn(&CompletionParams) -> Option<K>) -> Vec<usize> {
        let keys: Vec<Option<K>> = self
            .all
            .iter()
            .map(|finalist| key(&finalist.params))
            .collect();
        (0..keys.len())
            .filter(|&at| keys[at].is_some() && !keys[..at].contains(&keys[at]))
            .collect()
    }

    /// Those that may be worth a part in the blend. A robust fit stands alone, with its outliers.
    fn useful(&self) -> Vec<usize> {
        if self.all[0].params.robust {
            return vec![0];
        }
        let free = self.firsts(|params| {
            baseline_name(params).filter(|_| params.penalty == Penalty::OFFSET_ALONE)
        });
        let price = |at: usize| {
            (LEAST_GAIN[0] * (1.0 + self.all[at].cost / SMALL_JOB)).min(LEAST_GAIN[1])
                / self.effort.factor()
        };
        let most = match self.effort {
            Effort::Low => 2,
            Effort::Normal => 4,
            Effort::High => 8,
        };
        let evidence = self.evidence(&self.everyone());
        let (members, error) = (
            evidence.select(free, most, price),
            evidence.error_of_best_blend(),
        );
        // The blend was picked on these very errors, and a posterior mean owes them next to nothing.
        let luck = (LUCK / information(self.census, &self.tags).sqrt()).min(MOST_LUCK);
        let is_posterior = |own: &Finalist| own.recipe.method().is_posterior_mean(&own.params);
        let posterior = self.all.iter().position(is_posterior);
        let tied = posterior.filter(|&at| error(&[at]) < (1.0 + luck) * error(&members));
        tied.map_or(members, |at| vec![at])
    }

    /// Keeps the useful, the baselines, and the close rivals of the leader. Returns how many are not
    /// mere rivals: those go first.
    pub fn thin(&mut self) -> usize {
        let mut kept = [vec![0], self.useful(), self.firsts(baseline_name)].concat();
        kept.sort_unstable();
        kept.dedup();
        let (needed, limit) = (kept.len(), CLOSE * self.criterion(&self.all[0]));
        let is_rival = |at: &usize| !kept.contains(at) && self.criterion(&self.all[*at]) <= limit;
        let rivals: Vec<usize> = self
            .firsts(|params| Some(params.penalty))
            .into_iter()
            .filter(is_rival)
            .take(2)
            .collect();
        self.all = kept
            .iter()
            .chain(&rivals)
            .map(|&at| self.all[at].clone())
            .collect();
        needed
    }

    /// In normal errors. Where a few large ones make most of the sum, it takes more to judge by.
    pub fn information(&self) -> f64 {
        let errors = self.tags.iter().zip(&self.all[0].errors);
        let squares: Array1<f64> = errors
            .map(|(&tag, &error)| self.census.scaled(tag, error).powi(2))
            .collect();
        let steadiness = 2.0 * squares.mean().unwrap_or(0.0).powi(2) / squares.var(0.0);
        information(self.census, &self.tags) * steadiness.min(1.0)
    }

    /// Whether the leader is ahead of the next beyond chance, on paired errors by gap.
    pub fn is_decided(&self) -> bool {
        let rows: Vec<usize> = (0..self.tags.len()).collect();
        let [leader, next] = [[1.0, 0.0], [0.0, 1.0]].map(Array1::from_iter);
        self.all.len() < 2
            || self
                .evidence(&[0, 1])
                .lead(&rows, next.view(), leader.view())
                > APART
    }

    /// Adds the errors on further folds, if the judge has them for the leader. Those that it lacks drop out.
    pub fn extend(&mut self, judge: &Judge) {
        if judge.job().watch.stopped() || judge.record_of(&self.all[0].recipe).is_none() {
            return;
        }
        self.tags.extend(&judge.tags);
        self.all.retain_mut(|own| {
            judge
                .record_of(&own.recipe)
                .map(|record| own.errors.extend(&record.errors))
                .is_some()
        });
        self.weights = self.census.steady_weights(&self.tags, &self.all[0].errors);
        let mut all: Vec<(f64, Finalist)> = self
            .all
            .iter()
            .map(|own| (self.criterion(own), own.clone()))
            .collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.all = all.into_iter().map(|own| own.1).collect();
    }

    /// Each method's best, and each baseline.
    pub fn candidates(&self, round: usize) -> Vec<Candidate<CompletionParams>> {
        let candidate = |at: usize| Candidate {
            params: self.all[at].params.clone(),
            error: self.census.expected(&self.tags, &self.all[at].errors),
            round,
            device: Some(self.all[at].device),
            soundness: None,
        };
        self.firsts(|params| Some((params.penalty, baseline_name(params))))
            .into_iter()
            .map(candidate)
            .collect()
    }

    fn quickest(&self) -> Option<usize> {
        self.all
            .iter()
            .position(|finalist| finalist.least_cost <= A_MOMENT)
    }

    /// The blend, or for an `interrupted` job the best that it can still fit.
    pub fn plan(
        &self,
        target: Target,
        candidates: Vec<Candidate<CompletionParams>>,
        interrupted: bool,
    ) -> Plan {
        let members = if interrupted {
            vec![self.quickest().unwrap_or(0)]
        } else {
            self.useful()
        };
        self.plan_of(members, target, candidates)
    }

    /// The blend of those at these places.
    pub fn plan_of(
        &self,
        mut members: Vec<usize>,
        target: Target,
        mut candidates: Vec<Candidate<CompletionParams>>,
    ) -> Plan {
        let weights = loop {
            let weights = self.evidence(&members).weigh();
            let greatest = |at: usize| {
                weights[at]
                    .1
                    .iter()
                    .map(|own| own.weight)
                    .fold(weights[at].0, f64::max)
            };
            match (0..members.len()).min_by(|&a, &b| greatest(a).total_cmp(&greatest(b))) {
                Some(lightest) if greatest(lightest) < LEAST_WEIGHT => members.remove(lightest),
                _ => break weights,
            };
        };
        let errors = blended(
            &self.tags,
            self.census.units.len(),
            &weights,
            &self.errors(&members),
        );
        let part = |(&at, (weight, except)): (&usize, (f64, _))| {
            let Finalist { recipe, params, .. } = self.all[at].clone();
            (
                Part {
                    weight,
                    except,
                    params,
                },
                recipe,
            )
        };
        let mut parts: Vec<(Part, CompletionRecipe)> =
            members.iter().zip(weights).map(part).collect();
        parts.sort_by(|a, b| b.0.weight.total_cmp(&a.0.weight));

        let error = self.census.expected(&self.tags, &errors);
        if parts.len() > 1 {
            let params =
                CompletionParams::blending(parts.iter().map(|part| part.0.clone()).collect());
            candidates.push(Candidate {
                params,
                error,
                round: candidates.last().map_or(1, |last| last.round),
                device: members.first().map(|&at| self.all[at].device),
                soundness: None,
            });
        }
        let mut expected_errors = self.census.break_down(target.seen, &self.tags, &errors);
        let mut baselines = BTreeMap::new();
        for at in self.firsts(baseline_name) {
            let Finalist { params, errors, .. } = &self.all[at];
            let name = baseline_name(params).unwrap_or_default();
            baselines.insert(name.to_owned(), self.census.expected(&self.tags, errors));
            let columns = self
                .census
                .break_down(target.seen, &self.tags, errors)
                .columns;
            if !columns.is_empty() {
                expected_errors.baselines.insert(name.to_owned(), columns);
            }
        }
        Plan {
            choice: Choice {
                recipe: parts[0].1.clone(),
                candidates,
                expected_error: Some(error),
                baselines,
                notes: Vec::new(),
            },
            parts,
            quick: self.quickest().map(|at| self.all[at].recipe.clone()),
            expected_errors: Some(expected_errors),
            notes: Vec::new(),
        }
    }
}
