//! The steps of a choice: profile the data, race a portfolio on a sample, try the finalists on more
//! data, and blend them.

use super::components;
use super::evaluation::Evaluator;
use super::folds::Splitter;
use super::network;
use super::plan::Plan;
use super::portfolio::{Portfolio, is_after_the_race};
use super::preprocessing::Preprocessor;
use super::sample::{Aim, Sample};
use super::standings::{Record, Standings};
use super::study::Study;
use super::target::Target;
use super::tuning::{self, Tuner};
use crate::backend::Purpose;
use crate::data::{Center, GapMap};
use crate::error::Result;
use crate::model::completion::{
    CompletionParams, CompletionRecipe, Extent, MU, Penalty, Structure, Units,
};
use crate::select::constants::{
    BASE_BUDGET, ENOUGH_ERRORS, FOLDS, HELD_OUT_SHARE, MINOR_SHARE, SAMPLE_CELLS, SAMPLE_GROWTH,
    TRIALS_PER_ROUND,
};
use crate::select::{Choice, Job, halving};
use crate::solver::Stage;

/// `bounded` is whether the user spoke of bounds, if only to open them.
pub(crate) fn plan(
    job: &Job,
    target: Target,
    given: &CompletionParams,
    bounded: bool,
) -> Result<Plan> {
    let plan_part = |given: &CompletionParams| match is_open(given, target.seen.shape().len()) {
        true => choose(job, target, given, bounded),
        false => unvalidated(job, target, given),
    };
    let parts = given.parts();
    if parts.len() == 1 {
        return plan_part(&parts[0].params);
    }
    // A saved blend keeps its weights.
    let plans = parts.iter().map(|part| plan_part(&part.params));
    let mut plans = plans.collect::<Result<Vec<_>>>()?;
    let recipes = plans.iter().map(|plan| plan.choice.recipe.clone());
    Ok(Plan {
        parts: parts.into_iter().zip(recipes).collect(),
        ..plans.swap_remove(0)
    })
}

/// A named method at the first values of the settings that were left out.
pub(crate) fn unvalidated(job: &Job, target: Target, given: &CompletionParams) -> Result<Plan> {
    let structure = Structure::unknown(target.seen, target.summary, job.effort.factor());
    let mut portfolio = Portfolio::of(job, target, given, &structure, false)?;
    Ok(Plan::of(Choice::unvalidated(portfolio.starters.remove(0))))
}

/// Whether a setting is needed that was not given.
fn is_open(given: &CompletionParams, order: usize) -> bool {
    given.penalty.method().is_none_or(|method| {
        method.is_open(given, order)
            || (given.lambda.is_none() && method.least_lambda().is_some())
            || (given.robust && given.mu.is_none())
            || (given.center == Some(Center::Effects) && given.shrinkage.is_none())
    })
}

fn choose(job: &Job, target: Target, given: &CompletionParams, bounded: bool) -> Result<Plan> {
    let (effort, is_auto) = (job.effort.factor(), given.penalty.method().is_none());
    let gaps = GapMap::of(target.seen, target.summary)?;
    job.watch.poll(Stage::Validating);
    // Amounts, ranks and folds that were given hold for the whole tensor only.
    let needs_whole = given.has_amounts() || given.ranks.is_some() || target.seen.folds.is_some();
    let sample = |cells: f64, aim| {
        let cells = if needs_whole { f64::INFINITY } else { cells };
        // Low effort shrinks no sample below the first, since a smaller one ranks methods wrongly.
        let cells = (effort * cells).max(cells.min(SAMPLE_CELLS));
        Sample::of(target, &gaps, cells, aim, job.seed)
    };
    // A larger sample than this would hold out more cells than there are to fill.
    let most_cells = (target.cells_to_fill() / HELD_OUT_SHARE).max(SAMPLE_CELLS / 2.0);
    let mut first = match most_cells > SAMPLE_CELLS {
        true => sample(SAMPLE_CELLS, Aim::Ranking)?,
        false => sample(most_cells, Aim::Measuring)?,
    };
    let study = Study::new(job, target, &gaps, &first);
    let structure = &study.profile.structure;
    let is_sparse = gaps.is_sparse() || (structure.is_like_ratings() && effort <= 1.0);
    let mut portfolio = Portfolio::of(job, target, given, structure, is_sparse)?;
    // A sample saves these methods little, and leaves them few observations of each index.
    let is_listed = !portfolio.has_dense_method();
    if is_listed && !first.is_whole {
        first = sample(f64::INFINITY, Aim::Measuring)?;
    }
    let preprocessor = is_auto.then(|| Preprocessor::new(given, &study.profile, bounded));
    if let Some(preprocessor) = &preprocessor {
        (portfolio.starters.iter_mut()).for_each(|starter| preprocessor.start(starter));
    }

    // `auto` races on a part of the held-out cells, and saves the rest for its finalists.
    let part = if is_auto { 1.0 / SAMPLE_GROWTH } else { 1.0 };
    // Noise falls as the root of the count, so the cells that it may fit shrink only by that root.
    let affordable =
        effort * part.sqrt() * SAMPLE_CELLS / first.size(is_listed || gaps.is_sparse());
    let most_folds = (affordable as usize).clamp(1, FOLDS);
    let mut splitter = Splitter::for_choosing(&study, &first, 0);
    let folds = splitter.take_enough(most_folds, effort * part * ENOUGH_ERRORS);
    let unvalidated = Plan::of(Choice {
        notes: portfolio.notes.clone(),
        ..Choice::unvalidated(portfolio.starters[0].clone())
    });
    if folds.is_empty() {
        return Ok(unvalidated);
    }
    let mut evaluator = Evaluator::new(&study, folds, given.robust);
    foresee(&evaluator, &portfolio.starters);
    if given.counts_components() && given.rank.is_none() {
        return components::choose(evaluator, &portfolio.starters[0]);
    }
    let mut tuner = Tuner::new(&mut evaluator, given, preprocessor, &portfolio.starters)?;
    halving::run(&mut tuner, portfolio.starters.len())?;
    portfolio.notes.extend(tuner.note());
    if is_auto {
        network::try_beside_gaussian(&mut evaluator, given)?;
    }
    let is_at_noise = evaluator.standings.is_at_noise();
    let mut standings = evaluator.into_standings();
    let Some(leader) = standings.records.first() else {
        return Ok(unvalidated);
    };

    let wants_size = leader.recipe().method().depends_on_size() && !is_at_noise;
    let mut candidates = standings.candidates(1);
    standings.keep_finalists(is_auto);
    job.placer.foresee(standings.final_workloads());
    let is_updated = if job.watch.stopped() {
        false
    } else if !first.is_whole && (wants_size || !first.is_typical) {
        let largest = SAMPLE_CELLS * SAMPLE_GROWTH.powi(2);
        // A leader at the noise needs only its error measured, and a named method has no rival to face.
        let cells = match (wants_size, is_at_noise, is_auto) {
            (true, ..) => largest,
            (_, true, _) => SAMPLE_CELLS,
            (.., false) => SAMPLE_CELLS * SAMPLE_GROWTH,
            _ => most_cells.clamp(SAMPLE_CELLS * SAMPLE_GROWTH, largest),
        };
        let larger = sample(cells, Aim::Measuring)?;
        rerun(&mut standings, given, &larger, is_at_noise)?
    } else {
        is_auto && add_folds(&mut standings, &mut splitter)?
    };
    if is_updated {
        candidates.extend(standings.candidates(2));
    }
    let notes = portfolio.notes;
    Ok(Plan::blending(&standings, is_auto, candidates, notes))
}

/// Tells the placer that each starter will have a trial, and that the final fit may be any one's.
fn foresee(evaluator: &Evaluator, starters: &[CompletionRecipe]) {
    let Study { job, target, .. } = evaluator.standings.study;
    let workloads = starters.iter().flat_map(|recipe| {
        let fit = recipe.workload(target.seen.shape(), target.summary.count, Purpose::Result);
        [
            evaluator.workload(recipe),
            fit.times(1.0 / starters.len() as f64),
        ]
    });
    job.placer.foresee(workloads.collect());
}

/// Scores the finalists on further folds, until there are enough errors or the next would bring the cost
/// past that of fitting them all, or a few times that if errors are scarce. Returns whether any fold was added.
fn add_folds(standings: &mut Standings, splitter: &mut Splitter) -> Result<bool> {
    let study = standings.study;
    let fits: f64 = standings.records.iter().map(|record| record.fit_cost).sum();
    let enough = study.effort * ENOUGH_ERRORS;
    // A few wide holes give so few errors that it takes several folds to tell any methods apart.
    let scarcity = MINOR_SHARE * enough / study.counts.independent_errors(&standings.cells);
    let mut left = study.effort * scarcity.clamp(1.0, FOLDS as f64) * BASE_BUDGET.max(fits);
    // Trials of a network are long, so it gets more only while its worth is in doubt, and on a small table.
    match standings
        .records
        .iter()
        .position(|record| is_after_the_race(record.trial.params.penalty))
    {
        Some(0) => return Ok(false),
        Some(_) => left = study.effort * TRIALS_PER_ROUND * BASE_BUDGET,
        None => {}
    }
    let mut is_updated = false;
    while standings.effective_errors() < enough
        && !study.job.watch.stopped()
        && let Some(fold) = splitter.next_fold()
    {
        let mut evaluator = Evaluator::new(study, vec![fold], standings.is_robust);
        let recipes = || standings.records.iter().map(Record::recipe);
        if recipes().map(|recipe| evaluator.price(recipe)).sum::<f64>() > left {
            break;
        }
        evaluator.score_all(recipes())?;
        left -= evaluator.spent;
        is_updated |= standings.append(evaluator.standings);
    }
    Ok(is_updated)
}

/// Replaces the standings by the finalists' on another sample. Returns whether it could.
fn rerun<'a>(
    standings: &mut Standings<'a>,
    given: &CompletionParams,
    sample: &Sample,
    is_at_noise: bool,
) -> Result<bool> {
    let study = standings.study;
    let folds = Splitter::for_choosing(study, sample, 1).take_enough(1, 0.0);
    if folds.is_empty() {
        return Ok(false);
    }
    let mut evaluator = Evaluator::new(study, folds, standings.is_robust);
    evaluator.score_all(standings.records.iter().map(Record::recipe))?;
    if !is_at_noise {
        tuning::retune_for_size(&mut evaluator, given)?;
    }
    let larger = evaluator.into_standings();
    let is_complete = !larger.records.is_empty() && !study.job.watch.stopped();
    if is_complete {
        *standings = larger;
    }
    Ok(is_complete)
}

/// With nothing to predict, validation has nothing to say. So `trace` matches the data, or in a robust
/// fit parts its background from its foreground.
pub(crate) fn for_whole_tensor(
    given: &CompletionParams,
    shape: &[usize],
) -> Option<CompletionParams> {
    if given.penalty.method().is_some() || given.admits(Penalty::PLAIN).is_err() {
        return None;
    }
    let mut recipe = CompletionRecipe::new(given, Penalty::PLAIN);
    recipe.set_multiple(&MU, 1.0);
    let extent = Extent {
        shape,
        count: shape.iter().product(),
        spread: 1.0,
    };
    let resolved = Units::new(&recipe, extent).resolve();
    Some(CompletionParams {
        penalty: resolved.penalty,
        lambda: resolved.lambda,
        mu: resolved.mu,
        ..given.clone()
    })
}
