//! Which settings go together, and the ranges of those that are no one method's.

use super::{CompletionMethod, CompletionParams, CompletionRecipe, Penalty};
use crate::backend::Engine;
use crate::data::{Center, Observations, Preparation};
use crate::error::{Error, Result, require_non_negative, require_positive};
use crate::model::Family;

impl CompletionParams {
    pub(crate) fn range(&self) -> [f64; 2] {
        self.bounds.unwrap_or([f64::NEG_INFINITY, f64::INFINITY])
    }

    pub(crate) fn preparation(&self) -> Preparation {
        Preparation {
            transform: self.transform,
            scale_by: self.scale_by,
            center: self.center.unwrap_or(Center::Mean),
            shrinkage: self.shrinkage.unwrap_or(1.0),
        }
    }

    /// Whether the penalty can honour every setting given.
    pub(crate) fn admits(&self, penalty: Penalty) -> Result<()> {
        let Some(method) = penalty.method() else {
            return Ok(());
        };
        let all: Vec<_> = Penalty::methods()
            .map(|(penalty, method)| (penalty, method.parameters()))
            .collect();
        self.check_taken(("penalty", penalty), &all)?;
        if self.robust && !method.can_be_robust() {
            return Err(Error::argument(
                "penalty",
                penalty,
                "another for a robust fit",
            ));
        }
        Ok(())
    }

    /// The method that was named, or else all that can honour the settings.
    pub(crate) fn contenders(
        &self,
    ) -> impl Iterator<Item = (Penalty, &'static dyn CompletionMethod)> {
        let any = self.penalty.method().is_none();
        Penalty::methods().filter(move |&(penalty, _)| {
            (any || penalty == self.penalty) && self.admits(penalty).is_ok()
        })
    }

    /// Whether the engine can hold the tensor under the plainest dense method.
    pub(crate) fn fits_densely(&self, engine: &Engine, shape: &[usize]) -> bool {
        let plain = CompletionRecipe::new(self, Penalty::PLAIN);
        plain.method().admit(engine, &plain, shape).is_ok()
    }

    pub(crate) fn check(&self, seen: &Observations) -> Result<()> {
        self.admits(self.penalty)?;
        require_non_negative("lambda", self.lambda)?;
        require_positive("mu", self.mu)?;
        require_positive("shrinkage", self.shrinkage)?;
        let effects = self
            .center
            .map_or(self.penalty.method().is_none(), |center| {
                center == Center::Effects
            });
        if let Some(shrinkage) = self.shrinkage.filter(|_| !effects) {
            return Err(Error::argument(
                "shrinkage",
                shrinkage,
                "left out unless center is effects",
            ));
        }
        if let Some(mu) = self.mu.filter(|_| !self.robust) {
            return Err(Error::argument(
                "mu",
                mu,
                "left out unless the fit is robust",
            ));
        }
        if let Some(bounds) = self
            .bounds
            .filter(|[low, high]| !(low.is_finite() && high.is_finite() && low <= high))
        {
            return Err(Error::argument(
                "bounds",
                format!("{bounds:?}"),
                "two finite numbers, the lower first",
            ));
        }
        let order = seen.shape().len();
        let modes = [
            ("slice-modes", self.slice_modes.map(Vec::from)),
            ("ordered-modes", self.ordered_modes.clone()),
            ("scale-by", self.scale_by.map(|mode| vec![mode])),
        ];
        for (name, modes) in modes {
            let Some(modes) = modes else { continue };
            if modes.is_empty()
                || modes
                    .iter()
                    .enumerate()
                    .any(|(at, &mode)| mode >= order || modes[..at].contains(&mode))
            {
                return Err(Error::argument(
                    name,
                    format!("{modes:?}"),
                    format!("among the modes 0 to {}, without repeats", order - 1),
                ));
            }
        }
        if let Some(weights) = &self.mode_weights {
            let valid = weights
                .iter()
                .all(|weight| weight.is_finite() && *weight >= 0.0);
            if weights.len() != order || !valid || weights.iter().sum::<f64>() == 0.0 {
                return Err(Error::argument(
                    "mode-weights",
                    format!("{weights:?}"),
                    format!("{order} numbers, none negative and not all 0"),
                ));
            }
        }
        Penalty::methods().try_for_each(|(_, method)| method.check_ranges(self, seen))?;
        self.preparation().check(seen)
    }
}
