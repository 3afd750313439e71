//! `auto`: looks at the data, races the methods on held-out gaps, and blends the best.
//!
//! Round 1 runs on a sample, with few folds. Its finalists run again in round 2: on a larger sample,
//! or on more folds for as long as they cannot be told apart.

mod blend;
mod finalists;
mod judge;
mod race;
mod repair;
mod scales;

use self::finalists::{Finalist, Finalists};
use self::judge::{Budget, Judge};
use self::race::Race;
use self::scales::Scales;
use super::expected::{Census, Tag};
use super::holdout::{Dealer, information};
use super::look::FirstLook;
use super::sample::{Aim, Sample};
use super::validator::CellFold;
use super::{Plan, Target, starters};
use crate::backend::{Purpose, admit_bytes};
use crate::data::{Center, GapMap, spell};
use crate::error::Result;
use crate::model::completion::{CompletionParams, CompletionRecipe, Penalty};
use crate::select::{Choice, Job};
use crate::solver::Stage;

/// What any job may spend on choosing, in multiplications: a second or two of one core.
const SMALL_JOB: f64 = 1.5e10;
/// The cells of the sample in each round.
const SAMPLES: [f64; 2] = [220_000.0, 4_000_000.0];
/// The second, for a leader that fills each gap from nearby. Its own cost follows the effort.
const LOCAL_SAMPLE: f64 = 1_500_000.0;
/// The fit of such a method costs as much as its gaps, so a fold hides no more than half as many, or this many.
const LOCAL_HELD_OUT: f64 = 6000.0;
/// The bytes that an observation takes in the map of gaps, and in a sample with its folds.
const BYTES: [f64; 2] = [8.0, 80.0];
/// Round 1 takes folds until they are worth so many independent errors, or have so many cells.
const FIRST_INFORMATION: f64 = 800.0;
const FIRST_CELLS: f64 = 40_000.0;
/// Series have few long gaps, and the methods that suit them are cheap.
const FIRST_CELLS_OF_SERIES: f64 = 120_000.0;
const MOST_FIRST_FOLDS: usize = 5;
/// Round 2 takes them up to the first worth, and up to the second while the leaders are tied.
const SECOND_INFORMATION: [f64; 2] = [3000.0, 10_000.0];

fn is_simple(params: &CompletionParams) -> bool {
    Penalty::SIMPLE.contains(&params.penalty)
}

/// Which of the report's baselines these settings are, if any.
fn baseline_name(params: &CompletionParams) -> Option<&'static str> {
    is_simple(params).then_some(match params.center {
        _ if params.period.is_some() => "profile",
        _ if params.penalty != Penalty::OFFSET_ALONE => "smooth",
        Some(Center::Effects) => "effects",
        _ => "mean",
    })
}

pub(super) fn plan(
    job: &Job,
    target: Target,
    given: &CompletionParams,
    bounded: bool,
) -> Result<Plan> {
    let (seen, effort) = (target.seen, job.effort.factor());
    let admit = |bytes| {
        admit_bytes(
            || format!("validating a tensor of {}", spell(seen.shape())),
            bytes,
        )
    };
    admit(BYTES[0] * target.summary.count as f64)?;
    let gaps = GapMap::of(seen, target.summary);
    job.watch.poll(Stage::Validating);
    let needs_whole = given.has_amounts() || given.ranks.is_some() || seen.folds.is_some();
    if !needs_whole && let Some(plan) = repair::plan(job, target, &gaps, given, bounded)? {
        return Ok(plan);
    }
    let sample = |cells: f64, aim| -> Result<Sample> {
        let most = if needs_whole {
            f64::INFINITY
        } else {
            cells * effort
        };
        admit(BYTES[1] * most.min(target.summary.count as f64))?;
        Ok(match needs_whole {
            true => Sample::whole(seen, &gaps),
            false => Sample::of(target, &gaps, most, aim, job.seed),
        })
    };
    let small = sample(SAMPLES[0], Aim::Ranking)?;
    let look = FirstLook::of(target, &small, effort);
    let (census, scales) = (
        Census::of(target, &gaps, &look),
        Scales::new(given, &look, bounded),
    );
    let is_sparse = gaps.is_sparse() || (look.modes.is_like_ratings() && effort <= 1.0);
    let (recipes, mut notes) = entrants(job, target, given, (&look, &scales), is_sparse)?;
    // A crop saves the other methods little, and leaves them few observations of each index.
    let is_listed = is_sparse && recipes.iter().all(|own| !own.method().is_dense());
    let small = match is_listed && !small.is_whole {
        true => sample(f64::INFINITY, Aim::Ranking)?,
        false => small,
    };

    let most_held = match recipes.iter().any(|recipe| recipe.method().is_local()) {
        true => ((seen.cell_count() as f64 - target.summary.count as f64) / 2.0)
            .max(effort.max(1.0) * LOCAL_HELD_OUT),
        false => f64::INFINITY,
    };
    let mut dealer =
        Dealer::new(job, target, &small, &census, &look.modes.ordered, 0).hiding_at_most(most_held);
    let size = if gaps.is_sparse() || is_listed {
        small.seen.cells.len()
    } else {
        small.frame.cell_count()
    };
    let are_series = seen.axes.iter().any(|axis| axis.is_ordered() == Some(true));
    let cells = if are_series {
        FIRST_CELLS_OF_SERIES
    } else {
        FIRST_CELLS
    };
    let most = ((effort * cells / size as f64) as usize).clamp(1, MOST_FIRST_FOLDS);
    let folds = deal(&mut dealer, &census, most, effort * FIRST_INFORMATION);
    let unvalidated = |notes| Plan {
        notes,
        ..Plan::of(Choice::unvalidated(recipes[0].clone()))
    };
    if folds.is_empty() {
        return Ok(unvalidated(notes));
    }
    let probes = recipes.iter().map(|own| {
        own.method()
            .cost(own, small.frame.shape(), small.seen.cells.len())
            .of_fit()
    });
    // Each entrant has a trial, and the final fit may be any one's.
    let likely = recipes.iter().flat_map(|recipe| {
        let trial = recipe.workload(small.frame.shape(), small.seen.cells.len(), Purpose::Trial);
        let fit = recipe.workload(seen.shape(), target.summary.count, Purpose::Result);
        [
            trial.times(folds.len() as f64),
            fit.times(1.0 / recipes.len() as f64),
        ]
    });
    job.placer.foresee(likely.collect());
    let budget = Budget::new(effort * SMALL_JOB.max(4.0 * probes.sum::<f64>()));
    let judge = Judge::new(job, target, folds, &census, &budget);
    let (is_at_noise, too_dear) =
        Race::new(&judge, given, &look, &scales, &small, true).run(&recipes)?;
    notes.extend(too_dear.iter().map(|penalty| {
        format!("{penalty} was passed over for its cost; a higher effort may try it")
    }));
    let mut finalists = Finalists::of(&judge, &census);
    drop(judge);
    if finalists.all.is_empty() {
        return Ok(unvalidated(notes));
    }
    let mut candidates = finalists.candidates(1);

    let needed = finalists.thin();
    let fit = |finalist: &Finalist| {
        finalist
            .recipe
            .workload(seen.shape(), target.summary.count, Purpose::Result)
    };
    job.placer
        .foresee(finalists.all[..needed].iter().map(fit).collect());
    let cost: f64 = finalists.all[..needed]
        .iter()
        .map(|finalist| finalist.cost)
        .sum();
    let again = if job.watch.stopped() {
        false
    } else if small.is_whole {
        let end = budget.spent.get() + effort * (SMALL_JOB / 3.0).max(2.0 * cost);
        more_folds(job, target, &mut dealer, &mut finalists, (&budget, end))?
    } else {
        // More data would not help a leader that is at the noise.
        let large = match finalists.all[0].recipe.method().is_local() {
            true => sample(LOCAL_SAMPLE / effort, Aim::MeasuringLocally),
            false => sample(SAMPLES[usize::from(!is_at_noise)], Aim::Measuring),
        }?;
        let folds = deal(
            &mut Dealer::new(job, target, &large, &census, &look.modes.ordered, 1)
                .hiding_at_most(most_held),
            &census,
            1,
            0.0,
        );
        let judge = (!folds.is_empty()).then(|| Judge::new(job, target, folds, &census, &budget));
        let rerun = |judge: &Judge| {
            let race = Race::new(judge, given, &look, &scales, &large, false);
            race.rerun(&finalists.all, needed, !is_at_noise)
                .map(|()| Finalists::of(judge, &census))
        };
        let again = judge.as_ref().map(rerun).transpose()?;
        let again = again.filter(|again| !again.all.is_empty() && !job.watch.stopped());
        again.map(|again| finalists = again).is_some()
    };
    if again {
        candidates.extend(finalists.candidates(2));
    }
    Ok(Plan {
        notes,
        ..finalists.plan(target, candidates, job.watch.stopped())
    })
}

/// The first recipe of each method that may run, and a note on each that is too large to.
fn entrants(
    job: &Job,
    target: Target,
    given: &CompletionParams,
    (look, scales): (&FirstLook, &Scales),
    sparse: bool,
) -> Result<(Vec<CompletionRecipe>, Vec<String>)> {
    let (mut recipes, refusals) = starters(job, given, &look.modes)?;
    let mut notes = Vec::new();
    let serves = |recipe: &CompletionRecipe| match recipe.method() {
        method if target.by_slice => method.fills_slices_alone(),
        method if method.learns_covariance() => !target.denoise,
        // A single series has no rank to lower.
        _ => {
            is_simple(&recipe.params)
                || target.seen.shape().iter().filter(|&&size| size > 1).count() > 1
        }
    };
    if recipes.iter().any(serves) {
        recipes.retain(serves);
    }
    if sparse
        && recipes
            .iter()
            .any(|recipe| !recipe.method().is_dense() && !is_simple(&recipe.params))
    {
        recipes.retain(|recipe| !recipe.method().is_dense());
        notes.push(
            "the dense methods were passed over, since so few of the cells are observed".into(),
        );
    } else {
        notes.extend(
            refusals
                .iter()
                .map(|(penalty, cause)| format!("{penalty} was passed over: {cause}")),
        );
    }
    for recipe in &mut recipes {
        scales.start(recipe);
        recipe.params.cap_ranks |= given.ranks.is_none() && recipe.params.ranks.is_some();
    }
    Ok((recipes, notes))
}

/// Up to `most` folds, until they are worth `enough`; or all that the user asked for.
fn deal(
    dealer: &mut Dealer,
    census: &Census,
    most: usize,
    enough: f64,
) -> Vec<(CellFold, Vec<Tag>)> {
    let (mut folds, mut tags) = (Vec::new(), Vec::new());
    while (dealer.is_fixed
        || folds.is_empty()
        || (folds.len() < most && information(census, &tags) < enough))
        && let Some(fold) = dealer.deal()
    {
        tags.extend(&fold.1);
        folds.push(fold);
    }
    folds
}

/// Runs the finalists on further folds, until the budget has spent up to `end`. Returns whether it did.
fn more_folds(
    job: &Job,
    target: Target,
    dealer: &mut Dealer,
    finalists: &mut Finalists,
    (budget, end): (&Budget, f64),
) -> Result<bool> {
    let (census, mut price, mut any) = (dealer.census, 0.0, false);
    let [enough, plenty] = SECOND_INFORMATION.map(|worth| worth * job.effort.factor());
    budget.allow(f64::INFINITY);
    while finalists.information()
        < if finalists.is_decided() {
            enough
        } else {
            plenty
        }
        && budget.spent.get() + price <= end
        && !job.watch.stopped()
        && let Some(fold) = dealer.deal()
    {
        let (judge, before) = (
            Judge::new(job, target, vec![fold], census, budget),
            budget.spent.get(),
        );
        finalists
            .all
            .iter()
            .try_for_each(|finalist| judge.score(&finalist.recipe).map(drop))?;
        finalists.extend(&judge);
        (price, any) = (budget.spent.get() - before, true);
    }
    Ok(any)
}
