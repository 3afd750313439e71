//! Counts the components of a model whose loadings are to be read.
//!
//! Held-out error alone would go on adding components for every artefact, and so a further one must
//! also leave the model sound, or else explain a great deal.

use crate::backend::Purpose;
use crate::error::Result;
use crate::model::completion::{CompletionParams, CompletionRecipe};
use crate::model::cp::Soundness;
use crate::select::completion::validator::{CellValidator, Paths};
use crate::select::walk::{Trial, Validator};
use crate::select::{Candidate, Choice};

/// The shares by which a sound model, and one that is not, must beat the error of every smaller one.
const LEAST_GAIN: [f64; 2] = [0.005, 0.3];
/// The search ends after this many ranks in a row that gain nothing, or this many that are not chosen.
const PATIENCE: [usize; 2] = [2, 4];
/// An error under this share of the data's size is rounding.
const EXACT: f64 = 1e-4;

struct Counted {
    trial: Trial<CompletionParams>,
    soundness: Option<Soundness>,
}

impl Counted {
    fn of(validator: &CellValidator, recipe: &CompletionRecipe) -> Result<Self> {
        let (job, standardisers) = (validator.job, validator.standardisers(recipe));
        job.watch.begin_candidate(0.0);
        let attempt = |engine: &_| {
            let mut paths = Paths::new();
            let trial = validator.attempt(engine, recipe.clone(), &standardisers, &mut paths)?;
            let first = paths
                .iter()
                .flatten()
                .next()
                .and_then(|path| path.decomposition());
            let soundness = first
                .transpose()?
                .and_then(|own| own.cp()?.soundness.clone());
            Ok(Self { trial, soundness })
        };
        Ok(job
            .placer
            .run(Purpose::Trial, validator.workload(recipe), attempt)?
            .0)
    }

    fn rank(&self) -> usize {
        self.trial.params.rank.unwrap_or_default()
    }

    fn flaws(&self) -> Vec<String> {
        self.soundness.iter().flat_map(Soundness::flaws).collect()
    }
}

/// `rungs` rise in rank.
pub(super) fn choose(
    validator: &CellValidator,
    rungs: &[CompletionRecipe],
) -> Result<Choice<CompletionParams>> {
    let (mut tried, mut least, mut chosen, mut last_gain) =
        (Vec::<Counted>::new(), f64::INFINITY, 0, 0);
    for (at, rung) in rungs.iter().enumerate() {
        let own = Counted::of(validator, rung)?;
        if validator.job.watch.stopped() && at > 0 {
            break;
        }
        let Trial {
            criterion, spread, ..
        } = own.trial;
        let gains = |share: f64| criterion < (1.0 - share) * least;
        if gains(LEAST_GAIN[0]) {
            last_gain = at;
        }
        if gains(LEAST_GAIN[usize::from(!own.flaws().is_empty())]) {
            chosen = at;
        }
        least = least.min(criterion);
        tried.push(own);
        if at - last_gain >= PATIENCE[0] || at - chosen >= PATIENCE[1] || criterion < EXACT * spread
        {
            break;
        }
    }
    let candidate = |own: &Counted| Candidate {
        soundness: own.soundness.clone(),
        ..own.trial.candidate(1)
    };
    let winner = &tried[chosen].trial;
    Ok(Choice {
        candidates: tried
            .iter()
            .filter(|own| own.trial.error.is_finite())
            .map(candidate)
            .collect(),
        expected_error: Some(winner.error).filter(|error| error.is_finite()),
        notes: vec![reason(&tried, chosen)],
        ..Choice::unvalidated(winner.recipe.clone())
    })
}

fn reason(tried: &[Counted], chosen: usize) -> String {
    let own = &tried[chosen];
    let change =
        |from: &Counted, to: &Counted| 100.0 * (1.0 - to.trial.criterion / from.trial.criterion);
    let mut clauses = Vec::new();
    if let Some(before) = tried[..chosen].last() {
        clauses.push(format!(
            "its held-out error is {:.1}% below that of rank {}",
            change(before, own),
            before.rank()
        ));
    }
    if let Some(consistency) = own.soundness.as_ref().and_then(|own| own.core_consistency) {
        clauses.extend(
            (consistency > 0.0).then(|| format!("its core consistency is {consistency:.0}%")),
        );
    }
    clauses.push(match tried.get(chosen + 1) {
        None => "no higher rank was worth trying".into(),
        Some(next) if next.flaws().is_empty() || change(own, next) < 100.0 * LEAST_GAIN[0] => {
            format!("rank {} predicts no better", next.rank())
        }
        Some(next) => format!(
            "rank {} predicts {:.1}% better, but {}",
            next.rank(),
            change(own, next),
            next.flaws().join(" and ")
        ),
    });
    let by_error = |a: &&Counted, b: &&Counted| a.trial.criterion.total_cmp(&b.trial.criterion);
    let best = tried[chosen..].iter().skip(2).min_by(by_error);
    if let Some(best) = best.filter(|best| change(own, best) > 100.0 * LEAST_GAIN[1]) {
        clauses.push(format!(
            "if only the fill matters, rank {} predicts {:.0}% better",
            best.rank(),
            change(own, best)
        ));
    }
    format!("rank {} was chosen: {}", own.rank(), clauses.join("; "))
}
