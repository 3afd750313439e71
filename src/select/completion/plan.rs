//! What to fit, and the evidence for it.

use std::collections::BTreeMap;

use super::gap_counts::ExpectedErrors;
use super::guarantee;
use super::portfolio::is_baseline;
use super::standings::{Record, Standings, baseline_name};
use crate::data::MOST_COLUMNS;
use crate::model::completion::{CompletionParams, CompletionRecipe, Part};
use crate::select::constants::{BASE_BUDGET, MINOR_SHARE};
use crate::select::{Candidate, Choice};

pub(crate) struct Plan {
    /// The heaviest part's recipe, with the evidence for the whole.
    pub choice: Choice<CompletionParams>,
    /// Each part's weights and recipe, the heaviest first.
    pub parts: Vec<(Part, CompletionRecipe)>,
    /// The best that can be fitted in a moment, for a job that is interrupted.
    pub quick: Option<CompletionRecipe>,
    pub expected_errors: Option<ExpectedErrors>,
}

impl Plan {
    pub(super) fn of(choice: Choice<CompletionParams>) -> Self {
        let part = Part::alone(choice.recipe.params.clone());
        Self {
            parts: vec![(part, choice.recipe.clone())],
            choice,
            quick: None,
            expected_errors: None,
        }
    }

    /// The settings of an earlier fit, as they are.
    pub fn given(params: &CompletionParams) -> Self {
        let with_recipe = |part: Part| {
            let recipe = CompletionRecipe::given(&part.params);
            (part, recipe)
        };
        let parts = Vec::from_iter(params.parts().into_iter().map(with_recipe));
        let alone = Self::of(Choice::unvalidated(parts[0].1.clone()));
        Self { parts, ..alone }
    }

    /// The leader, or under `auto` a blend. An interrupted `auto` takes the best that it can still fit.
    pub(super) fn blending(
        standings: &Standings,
        is_auto: bool,
        mut candidates: Vec<Candidate<CompletionParams>>,
        notes: Vec<String>,
    ) -> Self {
        let (study, records, cells) = (standings.study, &standings.records, &standings.cells);
        // A baseline is close to its answer after one iteration.
        let is_quick = |record: &Record| {
            is_baseline(record.trial.params.penalty) || record.fit_cost <= BASE_BUDGET
        };
        let quick = records.iter().position(is_quick).filter(|_| is_auto);
        let members = match is_auto && !study.job.watch.stopped() {
            true => standings.blend_members(),
            false => vec![quick.unwrap_or(0)],
        };
        let mut parts = weigh(standings, members);
        if is_auto && !standings.is_robust && !study.job.watch.stopped() {
            guarantee::apply(standings, &mut parts);
        }
        let errors = guarantee::errors_of(standings, &parts);
        let mut unpredictable = guarantee::unpredictable(standings, &errors);
        unpredictable.retain(|_| is_auto);
        let counts = study.counts.leaving_blank(&unpredictable);
        let error = counts.expected(cells, &errors);
        if parts.len() > 1 {
            let round = candidates.last().map_or(1, |last| last.round);
            let parts_alone = parts.iter().map(|(part, _)| part.clone());
            candidates.push(Candidate {
                params: CompletionParams::blending(parts_alone.collect()),
                error,
                ..parts[0].1.trial.candidate(round)
            });
        }
        let break_down = |errors| counts.break_down(study.target.seen, cells, errors);
        let (mut expected_errors, mut baselines) = (break_down(&errors), BTreeMap::new());
        expected_errors.unpredictable = unpredictable;
        for rank in standings.best_by(|params| baseline_name(params).filter(|_| is_auto)) {
            let Record { trial, errors, .. } = &records[rank];
            let name = baseline_name(&trial.params).unwrap_or_default();
            baselines.insert(name.to_owned(), counts.expected(cells, errors));
            let columns = break_down(errors).columns;
            if !columns.is_empty() {
                expected_errors.baselines.insert(name.to_owned(), columns);
            }
        }
        let with_recipe = |(part, record): (Part, &Record)| (part, record.recipe().clone());
        Self {
            choice: Choice {
                recipe: parts[0].1.recipe().clone(),
                candidates,
                expected_error: Some(error),
                baselines,
                notes,
            },
            parts: parts.into_iter().map(with_recipe).collect(),
            quick: quick.map(|rank| records[rank].recipe().clone()),
            expected_errors: Some(expected_errors),
        }
    }
}

/// The parts, the heaviest first. A member that has little weight everywhere is dropped.
fn weigh<'a>(standings: &'a Standings, mut members: Vec<usize>) -> Vec<(Part, &'a Record)> {
    let counts = &standings.study.counts;
    let column_mode = counts
        .column_mode
        .filter(|_| counts.units.len() <= MOST_COLUMNS);
    loop {
        let weights = standings.stack(&members).weigh(column_mode);
        let part = |(&rank, (weight, except)): (&usize, (f64, _))| {
            let record = &standings.records[rank];
            let alone = Part::alone(record.trial.params.clone());
            (
                Part {
                    weight,
                    except,
                    ..alone
                },
                record,
            )
        };
        let mut parts: Vec<_> = members.iter().zip(weights).map(part).collect();
        let greatest = parts.iter().map(|(part, _)| part.greatest_weight());
        match greatest.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((lightest, weight)) if weight < MINOR_SHARE => members.remove(lightest),
            _ => {
                parts.sort_by(|a, b| b.0.weight.total_cmp(&a.0.weight));
                return parts;
            }
        };
    }
}
