//! Searches one method's settings, a ladder at a time, each around the best recipe so far.

use super::walk::{Reach, Trial};
use crate::error::Result;
use crate::model::{Climb, Family, Ladder, Parameter, Recipe};
use crate::solver::Watch;

/// Errors beyond these multiples of the leader's are not worth a path of lambdas, or a search.
/// Fitting the noise exactly about doubles the squared error, which is all that a path can win back.
pub(super) const WORTH_A_WALK: f64 = 1.6;
pub(super) const WORTH_A_SEARCH: f64 = 1.3;
/// An error under this share of the data's spread leaves only the ridge's bias to chase.
pub(super) const ALL_BUT_EXACT: f64 = 1e-3;
/// The share that a rung beyond a ladder's edge must gain for the next to be tried.
const WORTH_EXTENDING: f64 = 0.005;
/// The further rungs over which a gain is assumed to repeat, in judging whether it can catch up.
const HORIZON: i32 = 5;

type Attempt<'a, P> = &'a dyn Fn(&Recipe<P>, Reach) -> Result<Trial<P>>;

pub(super) struct Search<'a, P> {
    attempt: Attempt<'a, P>,
    watch: &'a Watch,
    /// The best criterion of any other method, or infinity.
    leader: f64,
    start: &'a Recipe<P>,
    best: Option<Trial<P>>,
    /// The recipe from which the best trial's walk began.
    rung: Recipe<P>,
    /// Whether rungs keep the best trial's lambda, and are not walked.
    frugal: bool,
}

impl<'a, P: Family> Search<'a, P> {
    pub fn new(
        start: &'a Recipe<P>,
        leader: f64,
        watch: &'a Watch,
        attempt: Attempt<'a, P>,
    ) -> Self {
        Self {
            attempt,
            watch,
            leader,
            start,
            best: None,
            rung: start.clone(),
            frugal: false,
        }
    }

    pub fn frugal(self) -> Self {
        Self {
            frugal: true,
            ..self
        }
    }

    /// The best trial so far, which before any ladder is that of the first recipe.
    pub fn best(&mut self) -> Result<Trial<P>> {
        match &self.best {
            Some(best) => Ok(best.clone()),
            None => self.step(self.start, self.whole_path()),
        }
    }

    /// Climbs the ladders of a setting.
    pub fn tune(&mut self, parameter: &Parameter<P>, survey: &P::Survey) -> Result<()> {
        for ladder_of in parameter.ladders {
            let around = self.best.as_ref().map_or(self.start, |best| &best.recipe);
            let mut ladder = ladder_of(around, survey);
            if self.best.is_none()
                && ladder
                    .as_ref()
                    .is_some_and(|ladder| ladder.climb.varies_the_best())
            {
                // Its rungs depend on where the first recipe's walk ends.
                ladder = ladder_of(&self.best()?.recipe, survey);
            }
            self.climb(ladder)?;
        }
        Ok(())
    }

    pub fn climb(&mut self, ladder: Option<Ladder<P>>) -> Result<()> {
        let Some(Ladder {
            rungs,
            climb,
            beyond,
        }) = ladder
        else {
            return Ok(());
        };
        match climb {
            Climb::Every => self.try_every(&rungs, f64::INFINITY),
            Climb::Comparable(within) => self.try_every(&rungs, within),
            Climb::Outwards { first, patience } => self.climb_outwards(&rungs, first, patience),
            Climb::Upwards { first } => self.climb_upwards(&rungs, first),
        }?;
        for (edge, further) in [rungs.first(), rungs.last()]
            .into_iter()
            .flatten()
            .zip(beyond)
        {
            if self
                .best
                .as_ref()
                .is_some_and(|best| best.recipe == *edge || self.rung == *edge)
            {
                self.extend(&further, climb)?;
            }
        }
        Ok(())
    }

    /// Goes on past the edge that won, for as long as that pays.
    fn extend(&mut self, further: &[Recipe<P>], climb: Climb) -> Result<()> {
        for rung in further {
            let best = self.best()?;
            if best.criterion > WORTH_A_SEARCH * self.leader || self.watch.stopped() {
                break;
            }
            let stays_exact = climb.varies_the_best() && best.recipe.lambda.is_zero();
            let reach = if stays_exact {
                Reach::Stay
            } else {
                self.whole_path()
            };
            if self.step(rung, reach)?.criterion >= best.criterion * (1.0 - WORTH_EXTENDING) {
                break;
            }
        }
        Ok(())
    }

    fn whole_path(&self) -> Reach {
        if self.frugal {
            Reach::Stay
        } else {
            Reach::Within(WORTH_A_WALK * self.leader)
        }
    }

    /// Tries a recipe, unless it is the best so far, and keeps it if it is better.
    fn step(&mut self, recipe: &Recipe<P>, reach: Reach) -> Result<Trial<P>> {
        if let Some(known) = self.best.as_ref().filter(|best| best.recipe == *recipe) {
            return Ok(known.clone());
        }
        let trial = (self.attempt)(recipe, reach)?;
        if self
            .best
            .as_ref()
            .is_none_or(|best| trial.criterion < best.criterion)
        {
            (self.best, self.rung) = (Some(trial.clone()), recipe.clone());
        }
        Ok(trial)
    }

    /// Where the exact fit won, the rungs are exact too.
    fn try_every(&mut self, rungs: &[Recipe<P>], within: f64) -> Result<()> {
        let base = self.best()?;
        if base.criterion > WORTH_A_SEARCH * self.leader {
            return Ok(());
        }
        let exact = base.recipe.lambda.is_zero() && base.criterion.is_finite();
        for rung in rungs.iter().filter(|&rung| *rung != base.recipe) {
            if self.watch.stopped() {
                break;
            }
            let hopeless = (WORTH_A_WALK * self.leader).min(within * self.best()?.first_criterion);
            self.step(
                rung,
                if exact || self.frugal {
                    Reach::Stay
                } else {
                    Reach::Within(hopeless)
                },
            )?;
        }
        Ok(())
    }

    fn climb_outwards(&mut self, rungs: &[Recipe<P>], first: usize, patience: usize) -> Result<()> {
        let mut least = self.step(&rungs[first], self.whole_path())?.criterion;
        let ways: [Vec<_>; 2] = [
            rungs[first + 1..].iter().collect(),
            rungs[..first].iter().rev().collect(),
        ];
        for way in ways {
            let mut misses = 0;
            for rung in way {
                if misses == patience || self.watch.stopped() {
                    break;
                }
                let criterion = self.step(rung, self.whole_path())?.criterion;
                misses = if criterion < least { 0 } else { misses + 1 };
                least = least.min(criterion);
            }
        }
        Ok(())
    }

    /// Until two rungs in a row gain nothing.
    fn climb_upwards(&mut self, rungs: &[Recipe<P>], first: usize) -> Result<()> {
        let reached = self.best.as_ref().filter(|_| self.frugal);
        let reached = reached.and_then(|best| rungs.iter().position(|rung| *rung == best.recipe));
        let (first, mut misses) = (reached.map_or(first, |height| height + 1), 0);
        for (height, rung) in rungs.iter().enumerate().skip(first) {
            let before = self.best.as_ref().map(|best| best.criterion);
            let Trial {
                criterion, spread, ..
            } = self.step(rung, self.whole_path())?;
            let ratio = before.map_or(0.0, |before| (criterion / before).min(1.0));
            misses = if ratio < 1.0 { 0 } else { misses + 1 };
            // The lowest rungs gain too unevenly to judge by.
            let hopeless = height >= 2 && criterion * ratio.powi(HORIZON) > self.leader;
            if misses == 2 || hopeless || criterion < ALL_BUT_EXACT * spread || self.watch.stopped()
            {
                break;
            }
        }
        Ok(())
    }
}
