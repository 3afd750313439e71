//! Successive halving (Jamieson and Talwalkar 2016): probe every candidate, then keep the better half
//! and tune those further, until one is left.
//!
//! Every round has the same budget. Amounts here are shares of it, so this file knows nothing of
//! methods, data or costs.

use super::constants::TUNING_GAIN;
use crate::error::Result;

/// The candidates of a portfolio, numbered with the likeliest winners first.
pub(super) trait Contest {
    /// Takes the candidate's next step, within this share of a round's budget. Its first step is a
    /// probe, and each later one tunes a setting.
    fn step(&mut self, candidate: usize, share: f64) -> Result<Step>;

    /// The candidate's least error over the leader's. It is infinite if no trial has succeeded.
    fn error_ratio(&self, candidate: usize) -> f64;

    /// Whether the candidate is so close to the noise that no other is worth a probe.
    fn is_unbeatable(&self, _candidate: usize) -> bool {
        false
    }
}

pub(super) enum Step {
    /// It spent this share, and has more to try.
    Taken(f64),
    /// It spent this share, and has nothing more to try.
    Last(f64),
    /// Nothing that is left to try fits in the share.
    TooCostly,
}

struct Entry {
    candidate: usize,
    tuning_steps: i32,
    is_finished: bool,
}

impl Entry {
    /// Tuning is assumed to gain at most `TUNING_GAIN`, and half as much after each step.
    fn can_catch_up(&self, contest: &impl Contest) -> bool {
        let gain = TUNING_GAIN / 2f64.powi(self.tuning_steps);
        !self.is_finished && contest.error_ratio(self.candidate) <= 1.0 + gain
    }

    /// Returns the share that was spent, or `None` if the step did not fit.
    fn step(&mut self, contest: &mut impl Contest, share: f64) -> Result<Option<f64>> {
        let step = contest.step(self.candidate, share)?;
        self.is_finished = matches!(step, Step::Last(_));
        Ok(match step {
            Step::Taken(spent) | Step::Last(spent) => Some(spent),
            Step::TooCostly => None,
        })
    }
}

/// Each candidate may take half of what the round has left, and the last may take all of it.
fn share_of(left: f64, is_last: bool) -> f64 {
    left.max(0.0) * if is_last { 1.0 } else { 0.5 }
}

/// The contest keeps the results.
pub(super) fn run(contest: &mut impl Contest, candidates: usize) -> Result<()> {
    let mut entries = probe(contest, candidates)?;
    let mut places = entries.len();
    loop {
        places = places.div_ceil(2);
        entries.retain(|entry| entry.can_catch_up(contest));
        let ratio = |entry: &Entry| contest.error_ratio(entry.candidate);
        entries.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        entries.truncate(places);
        tune(contest, &mut entries)?;
        if places <= 1 {
            return Ok(());
        }
    }
}

fn probe(contest: &mut impl Contest, candidates: usize) -> Result<Vec<Entry>> {
    let (mut entries, mut left, mut misses) = (Vec::new(), 1.0, 0);
    for candidate in 0..candidates {
        let mut entry = Entry {
            candidate,
            tuning_steps: 0,
            is_finished: false,
        };
        // After two hopeless probes in a row, later candidates are so unlikely that only cheap ones run.
        let interest = if misses >= 2 { 0.125 } else { 1.0 };
        let share = interest * share_of(left, candidate + 1 == candidates);
        let spent = entry.step(contest, share)?.unwrap_or(0.0);
        if contest.is_unbeatable(candidate) {
            return Ok(vec![entry]);
        }
        if spent > 0.0 {
            let is_hopeless = contest.error_ratio(candidate) > 1.0 + TUNING_GAIN;
            misses = if is_hopeless { misses + 1 } else { 0 };
        }
        left -= spent;
        entries.push(entry);
    }
    Ok(entries)
}

fn tune(contest: &mut impl Contest, entries: &mut [Entry]) -> Result<()> {
    let (count, mut left) = (entries.len(), 1.0);
    for (position, entry) in entries.iter_mut().enumerate() {
        let mut share = share_of(left, position + 1 == count);
        while share > 0.0
            && entry.can_catch_up(contest)
            && let Some(spent) = entry.step(contest, share)?
        {
            entry.tuning_steps += 1;
            share -= spent;
            left -= spent;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each candidate has a cost for a step, and its error after each.
    #[derive(Default)]
    struct MadeUp {
        candidates: Vec<(f64, Vec<f64>)>,
        noise: f64,
        /// The candidate of each step that was taken.
        log: Vec<usize>,
    }

    impl MadeUp {
        fn race(mut self) -> Self {
            let count = self.candidates.len();
            run(&mut self, count).unwrap();
            self
        }

        fn steps(&self, candidate: usize) -> usize {
            self.log.iter().filter(|&&who| who == candidate).count()
        }

        fn all_steps(&self) -> Vec<usize> {
            let candidates = 0..self.candidates.len();
            candidates.map(|candidate| self.steps(candidate)).collect()
        }

        fn error(&self, candidate: usize) -> f64 {
            let so_far = &self.candidates[candidate].1[..self.steps(candidate)];
            so_far.iter().copied().fold(f64::INFINITY, f64::min)
        }
    }

    impl Contest for MadeUp {
        fn step(&mut self, candidate: usize, share: f64) -> Result<Step> {
            let (cost, errors) = &self.candidates[candidate];
            if *cost > share {
                return Ok(Step::TooCostly);
            }
            self.log.push(candidate);
            Ok(match self.steps(candidate) == errors.len() {
                true => Step::Last(*cost),
                false => Step::Taken(*cost),
            })
        }

        fn error_ratio(&self, candidate: usize) -> f64 {
            let errors = (0..self.candidates.len()).map(|other| self.error(other));
            self.error(candidate) / errors.fold(f64::MAX, f64::min)
        }

        fn is_unbeatable(&self, candidate: usize) -> bool {
            self.error(candidate) <= self.noise
        }
    }

    fn race(candidates: &[(f64, &[f64])]) -> MadeUp {
        let owned = |&(cost, errors): &(f64, &[f64])| (cost, errors.to_vec());
        let candidates = candidates.iter().map(owned).collect();
        MadeUp {
            candidates,
            ..MadeUp::default()
        }
    }

    #[test]
    fn all_are_probed_in_order_and_then_the_best_is_tuned_first() {
        let errors: [&[f64]; 3] = [&[1.2, 1.2], &[1.1, 1.1], &[1.0, 1.0]];
        let done = race(&errors.map(|errors| (0.01, errors))).race();
        assert_eq!(done.log, [0, 1, 2, 2, 1]);
    }

    #[test]
    fn a_runner_up_that_gains_from_tuning_overtakes() {
        let steady: &[f64] = &[1.0, 1.0];
        let done = race(&[(0.01, steady), (0.01, &[1.3, 1.1, 0.8]), (0.01, &[1.4])]).race();
        assert_eq!((done.error(1), done.error_ratio(1)), (0.8, 1.0));
    }

    #[test]
    fn a_candidate_that_does_not_close_the_gap_is_dropped() {
        let behind = [1.0 + 0.4 * TUNING_GAIN; 9];
        let hopeless = [1.0 + 1.1 * TUNING_GAIN; 9];
        let done = race(&[(0.01, &[1.0]), (0.01, &behind), (0.01, &hopeless)]).race();
        assert_eq!(done.all_steps(), [1, 3, 1]);
    }

    #[test]
    fn each_round_keeps_half_and_stays_within_its_budget() {
        let cost = 1.0 / 256.0;
        let done = race(&[(cost, &[1.0; 1000][..]); 8]).race();
        // After the probes, rounds of 4, 2 and 1 candidates each buy 256 steps.
        let tuned = [128 + 128 + 256, 64 + 128, 32, 32, 0, 0, 0, 0];
        assert_eq!(done.all_steps(), tuned.map(|steps| steps + 1));
    }

    #[test]
    fn a_costly_probe_is_skipped_and_leaves_its_share_to_the_next() {
        let done = race(&[(0.1, &[2.0]), (0.6, &[0.1]), (0.8, &[1.0])]).race();
        assert_eq!(done.all_steps(), [1, 0, 1]);
    }

    #[test]
    fn a_candidate_at_the_noise_ends_the_probes_and_is_still_tuned() {
        let contest = race(&[(0.01, &[5.0, 4.0]), (0.01, &[1.0, 0.9]), (0.01, &[1.0])]);
        let done = MadeUp {
            noise: 1.0,
            ..contest
        };
        assert_eq!(done.race().all_steps(), [1, 2, 0]);
    }

    #[test]
    fn after_two_hopeless_probes_in_a_row_only_cheap_ones_run() {
        let errors: [&[f64]; 6] = [&[1.0], &[9.0], &[1.1], &[9.0], &[9.0], &[0.5]];
        let mut candidates = errors.map(|errors| (0.08, errors)).to_vec();
        candidates.push((0.01, &[2.0]));
        assert_eq!(race(&candidates).race().all_steps(), [1, 1, 1, 1, 1, 0, 1]);
    }

    #[test]
    fn a_portfolio_of_one_is_tuned_and_an_empty_one_ends() {
        assert_eq!(race(&[(0.0, &[3.0, 2.0, 1.0])]).race().all_steps(), [3]);
        assert!(race(&[]).race().log.is_empty());
    }
}
