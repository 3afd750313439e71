//! Counts the components of a model whose loadings are to be read.
//!
//! Held-out error alone would go on adding components for every artefact. So a further one must also
//! leave the model sound, or else explain a great deal.

use super::evaluation::Evaluator;
use super::plan::Plan;
use super::standings::Record;
use crate::error::Result;
use crate::model::completion::CompletionRecipe;
use crate::model::cp::Soundness;
use crate::select::constants::{UNSOUND_GAIN, WORTHWHILE_GAIN};
use crate::select::{Candidate, Choice};

fn rank(record: &Record) -> usize {
    record.trial.params.rank.unwrap_or_default()
}

fn flaws(record: &Record) -> Vec<String> {
    record.soundness.iter().flat_map(Soundness::flaws).collect()
}

pub(super) fn choose(mut evaluator: Evaluator, starter: &CompletionRecipe) -> Result<Plan> {
    let rising_ranks = starter.method().parameters()[0].ladders[0];
    let ladder = rising_ranks(starter, &evaluator.survey(true));
    let (mut tried, mut least) = (Vec::new(), f64::INFINITY);
    let (mut chosen, mut last_gain) = (0, 0);
    for (at, rung) in ladder.iter().flat_map(|ladder| &ladder.rungs).enumerate() {
        evaluator.score(rung)?;
        let Some(record) = evaluator.standings.record_of(rung) else {
            break;
        };
        let gain = 1.0 - record.criterion() / least;
        if gain > WORTHWHILE_GAIN {
            last_gain = at;
            if flaws(record).is_empty() || gain > UNSOUND_GAIN {
                chosen = at;
            }
        }
        least = least.min(record.criterion());
        tried.push(record.clone());
        // Stop after two ranks that gain nothing, or four that are not chosen, or at rounding error.
        if at - last_gain >= 2 || at - chosen >= 4 || least < 0.1 * record.floor() {
            break;
        }
    }
    if tried.is_empty() {
        return Ok(Plan::of(Choice::unvalidated(starter.clone())));
    }
    let candidate = |record: &Record| Candidate {
        soundness: record.soundness.clone(),
        ..record.trial.candidate(1)
    };
    let candidates = tried.iter().map(candidate).collect();
    let (mut standings, notes) = (evaluator.standings, vec![reason(&tried, chosen)]);
    standings.records = vec![tried.swap_remove(chosen)];
    Ok(Plan::blending(&standings, false, candidates, notes))
}

fn reason(tried: &[Record], at: usize) -> String {
    let chosen = &tried[at];
    let percent = |from: &Record, to: &Record| 100.0 * (1.0 - to.criterion() / from.criterion());
    let mut clauses = Vec::new();
    if let Some(before) = tried[..at].last() {
        let (gain, rank) = (percent(before, chosen), rank(before));
        let clause = format!("its held-out error is {gain:.1}% below that of rank {rank}");
        clauses.push(clause);
    }
    let soundness = chosen.soundness.as_ref();
    let consistency = soundness.and_then(|found| found.core_consistency);
    if let Some(consistency) = consistency.filter(|&consistency| consistency > 0.0) {
        clauses.push(format!("its core consistency is {consistency:.0}%"));
    }
    clauses.push(match tried.get(at + 1) {
        None => "no higher rank was worth trying".into(),
        Some(next) => match (rank(next), percent(chosen, next), flaws(next).join(" and ")) {
            (rank, gain, flaws) if !flaws.is_empty() && gain >= 100.0 * WORTHWHILE_GAIN => {
                format!("rank {rank} predicts {gain:.1}% better, but {flaws}")
            }
            (rank, ..) => format!("rank {rank} predicts no better"),
        },
    });
    let later = tried.iter().skip(at + 2);
    let best = later.min_by(|a, b| a.criterion().total_cmp(&b.criterion()));
    if let Some(best) = best.filter(|best| percent(chosen, best) > 100.0 * UNSOUND_GAIN) {
        let (rank, gain) = (rank(best), percent(chosen, best));
        let clause = format!("if only the fill matters, rank {rank} predicts {gain:.0}% better");
        clauses.push(clause);
    }
    format!("rank {} was chosen: {}", rank(chosen), clauses.join("; "))
}
