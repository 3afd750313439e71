//! A short way for a few gaps in a large picture, such as a scratch. A race would cost as much as the
//! picture is large, and the fill only as much as its gaps.

use super::finalists::{Finalist, Finalists};
use super::judge::{Budget, Judge, Record};
use super::scales::Scales;
use super::{SAMPLES, SMALL_JOB, deal, entrants, is_simple};
use crate::data::GapMap;
use crate::error::Result;
use crate::model::completion::{CompletionParams, CompletionRecipe, Penalty};
use crate::select::completion::expected::Census;
use crate::select::completion::holdout::Dealer;
use crate::select::completion::look::FirstLook;
use crate::select::completion::sample::{Aim, Sample};
use crate::select::completion::{Plan, Target};
use crate::select::{Effort, Job};

/// The greatest share of the cells that is missing.
const FEW_GAPS: f64 = 0.02;
/// Small gaps settle in few sweeps.
const EFFORT: f64 = 0.55;
/// Interpolation is tried at this tension too, which suits a very smooth field.
const SLACK: f64 = 0.01;
const SAMPLE: f64 = 120_000.0;
const HELD_OUT: f64 = 3000.0;
/// So small a trial tells only errors this far apart. Closer than that, a plain low-rank fit calls for
/// the whole race, and the local method wins over interpolation.
const FAR_BEHIND: f64 = 1.3;

/// `None` unless the tensor is such a picture, and low rank does not describe it.
pub(super) fn plan(
    job: &Job,
    target: Target,
    gaps: &GapMap,
    given: &CompletionParams,
    bounded: bool,
) -> Result<Option<Plan>> {
    let cells = target.seen.cell_count() as f64;
    let is_repair =
        cells > 3.0 * SAMPLES[0] && target.summary.count as f64 >= (1.0 - FEW_GAPS) * cells;
    if !is_repair || job.effort == Effort::High || job.folds.is_some() || given.robust {
        return Ok(None);
    }
    let sample = Sample::of(target, gaps, SAMPLE, Aim::MeasuringLocally, job.seed);
    let look = FirstLook::without_periods(target, &sample, EFFORT * job.effort.factor());
    let (mut recipes, _) = entrants(
        job,
        target,
        given,
        (&look, &Scales::new(given, &look, bounded)),
        false,
    )?;
    let is_plain = |recipe: &CompletionRecipe| recipe.params.penalty == Penalty::PLAIN;
    let has_local = recipes.iter().any(|own| own.method().is_local());
    let Some(plain) = recipes
        .iter()
        .find(|own| has_local && is_plain(own))
        .cloned()
    else {
        return Ok(None);
    };
    recipes.retain(|own| own.method().is_local() || is_simple(&own.params) || is_plain(own));

    let taut = recipes
        .iter()
        .find(|own| own.params.tension != given.tension);
    recipes.extend(taut.map(|own| own.with(|own| own.params.tension = Some(SLACK))));

    let (census, budget) = (
        Census::of(target, gaps, &look),
        Budget::new(SMALL_JOB / 4.0),
    );
    let mut dealer =
        Dealer::new(job, target, &sample, &census, &look.modes.ordered, 2).hiding_at_most(HELD_OUT);
    let folds = deal(&mut dealer, &census, 1, 0.0);
    if folds.is_empty() {
        return Ok(None);
    }
    let judge = Judge::new(job, target, folds, &census, &budget);
    recipes
        .iter()
        .try_for_each(|recipe| judge.score(recipe).map(drop))?;
    let records = judge.records();
    let lag = |record: &Record| record.trial.criterion / records[0].trial.criterion;
    if job.watch.stopped()
        || judge
            .record_of(&plain)
            .is_none_or(|plain| lag(&plain) <= FAR_BEHIND)
    {
        return Ok(None);
    }
    let finalists = Finalists::of(&judge, &census);
    let is_favoured = |own: &Finalist| {
        own.recipe.method().is_local()
            && judge
                .record_of(&own.recipe)
                .is_some_and(|own| lag(&own) <= FAR_BEHIND)
    };
    let chosen = finalists.all.iter().position(is_favoured).unwrap_or(0);
    Ok(Some(Plan {
        notes: vec![
            "the gaps are few, so the race was cut short; a high effort runs it all".into(),
        ],
        ..finalists.plan_of(vec![chosen], target, finalists.candidates(1))
    }))
}
