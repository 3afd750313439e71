//! Coordinate search: climbs one setting's ladder at a time, around the best recipe so far.

use super::choice::Trial;
use super::constants::{LEAST_GAIN, TREND_RUNGS};
use crate::error::Result;
use crate::model::{Climb, Family, Ladder, Parameter, Recipe};

pub(super) struct Search<P, F> {
    /// Runs a trial. It may vary the recipe's lambda, and return the best.
    attempt: F,
    /// The recipe that was passed to `attempt` for the best trial, or before any, the first to try.
    rung: Recipe<P>,
    best: Option<Trial<P>>,
    /// The best criterion of any other method, and a criterion that cannot be bettered.
    pub rival: f64,
    pub floor: f64,
}

impl<P: Family, F: FnMut(&Recipe<P>) -> Result<Trial<P>>> Search<P, F> {
    pub fn new(start: &Recipe<P>, attempt: F) -> Self {
        Self {
            attempt,
            rung: start.clone(),
            best: None,
            rival: f64::INFINITY,
            floor: 0.0,
        }
    }

    /// The best trial so far. If there is none, the first recipe is tried.
    pub fn best(&mut self) -> Result<Trial<P>> {
        if self.best.is_none() {
            self.best = Some((self.attempt)(&self.rung)?);
        }
        Ok(self.best.clone().expect("a trial was made"))
    }

    /// Climbs the ladders of a setting.
    pub fn tune(&mut self, parameter: &Parameter<P>, survey: &P::Survey) -> Result<()> {
        for ladder_of in parameter.ladders {
            let around = self.best.as_ref().map_or(&self.rung, |best| &best.recipe);
            let mut ladder = ladder_of(around, survey);
            // Every rung is compared with the first recipe, and starts from that trial's lambda.
            if ladder
                .as_ref()
                .is_some_and(|ladder| ladder.climb == Climb::Every)
            {
                ladder = ladder_of(&self.best()?.recipe, survey);
            }
            self.climb(ladder)?;
        }
        Ok(())
    }

    pub fn climb(&mut self, ladder: Option<Ladder<P>>) -> Result<()> {
        let Some(ladder) = ladder else {
            return Ok(());
        };
        let rungs = &ladder.rungs;
        match ladder.climb {
            Climb::Every => rungs.iter().try_for_each(|rung| self.step(rung).map(drop)),
            Climb::Outwards { first, patience } => self.climb_outwards(rungs, first, patience),
            Climb::Upwards { first, patience } => self.climb_upwards(rungs, first, patience),
        }?;
        let edges = [rungs.first(), rungs.last()];
        for (edge, further) in edges.into_iter().flatten().zip(&ladder.beyond) {
            if self.rung == *edge || self.best()?.recipe == *edge {
                self.extend(further)?;
            }
        }
        Ok(())
    }

    /// Tries a recipe, keeps it if it is the best so far, and returns its criterion.
    fn step(&mut self, recipe: &Recipe<P>) -> Result<f64> {
        if let Some(best) = self.best.as_ref().filter(|best| best.recipe == *recipe) {
            return Ok(best.criterion);
        }
        let trial = (self.attempt)(recipe)?;
        let criterion = trial.criterion;
        if self.best.is_none() || criterion < self.least() {
            (self.best, self.rung) = (Some(trial), recipe.clone());
        }
        Ok(criterion)
    }

    fn least(&self) -> f64 {
        self.best
            .as_ref()
            .map_or(f64::INFINITY, |best| best.criterion)
    }

    /// Goes on past the edge that won, for as long as each rung gains.
    fn extend(&mut self, further: &[Recipe<P>]) -> Result<()> {
        for rung in further {
            let before = self.least();
            if self.step(rung)? >= (1.0 - LEAST_GAIN) * before {
                break;
            }
        }
        Ok(())
    }

    fn climb_outwards(&mut self, rungs: &[Recipe<P>], first: usize, patience: usize) -> Result<()> {
        let start = self.step(&rungs[first])?;
        let mut least = start;
        let upwards: Vec<_> = rungs[first + 1..].iter().collect();
        for direction in [upwards, rungs[..first].iter().rev().collect()] {
            let mut misses = 0;
            for rung in direction {
                let criterion = self.step(rung)?;
                misses = if criterion < least { 0 } else { misses + 1 };
                least = least.min(criterion);
                if misses == patience {
                    break;
                }
            }
            // The error is taken to have one minimum, so a gain upwards rules out the lower rungs.
            if least < (1.0 - LEAST_GAIN) * start {
                break;
            }
        }
        Ok(())
    }

    /// Also stops when the gains are too small to reach the rival.
    fn climb_upwards(&mut self, rungs: &[Recipe<P>], first: usize, patience: usize) -> Result<()> {
        let reached = rungs.iter().position(|rung| *rung == self.rung);
        let mut misses = 0;
        for (height, rung) in rungs.iter().enumerate().skip(reached.unwrap_or(first)) {
            let before = self.least();
            let criterion = self.step(rung)?;
            if Some(height) == reached {
                continue;
            }
            let gains = criterion < (1.0 - LEAST_GAIN) * before;
            misses = if gains { 0 } else { misses + 1 };
            // The lowest rungs gain too unevenly to show a trend.
            let forecast = criterion * (criterion / before).min(1.0).powi(TREND_RUNGS);
            let is_spent = misses == patience || forecast > self.rival;
            if misses == 2 || (height >= 2 && is_spent) || criterion < self.floor {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Amount;
    use crate::model::completion::CompletionParams;

    /// The values of theta that a climb from 1 tries, on a ladder of 1 to 8.
    fn tried(climb: Climb, rival: f64, criterion: impl Fn(f64) -> f64) -> Vec<f64> {
        let set = |recipe: &mut Recipe<CompletionParams>, theta| recipe.params.theta = Some(theta);
        let start = Recipe::of(CompletionParams::default(), Amount::Given(0.0));
        let start = start.with(|recipe| set(recipe, 1.0));
        let mut tried = Vec::new();
        let mut search = Search::new(&start, |recipe: &Recipe<CompletionParams>| {
            tried.extend(recipe.params.theta);
            Ok(Trial {
                criterion: criterion(recipe.params.theta.unwrap()),
                ..Trial::not_run(recipe)
            })
        });
        search.rival = rival;
        let ladder = Ladder::extending(&start, climb, [1.0, 2.0, 4.0, 8.0], 1.0.., set);
        search.climb(ladder).unwrap();
        tried
    }

    #[test]
    fn a_ladder_goes_on_past_an_edge_that_wins() {
        let bowl = |theta: f64| 1.0 + (theta / 32.0).ln().abs();
        let all = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0];
        assert_eq!(tried(Climb::Every, f64::INFINITY, bowl), all);
    }

    #[test]
    fn an_outward_climb_turns_back_at_the_first_miss() {
        let (first, patience) = (1, 1);
        let climb = Climb::Outwards { first, patience };
        assert_eq!(tried(climb, f64::INFINITY, |theta| theta), [2.0, 4.0, 1.0]);
    }

    #[test]
    fn an_upward_climb_ends_when_it_cannot_reach_the_rival() {
        let (climb, slow) = (
            Climb::Upwards {
                first: 0,
                patience: 2,
            },
            |theta: f64| 2.0 - theta / 100.0,
        );
        assert_eq!(tried(climb, 1.0, slow), [1.0, 2.0, 4.0]);
        assert!(tried(climb, 2.0, slow).contains(&8.0));
    }
}
