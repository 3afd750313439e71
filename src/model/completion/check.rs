//! Checks which settings go together, and the ranges of the settings that methods share.

use super::params::check_mode_weights;
use super::{CompletionMethod, CompletionParams, CompletionRecipe, Penalty};
use crate::backend::Engine;
use crate::data::{Center, Observations};
use crate::error::{Error, Result, require_non_negative, require_positive};
use crate::memory::admit_bytes;
use crate::model::Family;

impl CompletionParams {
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

    /// Whether a setting was given that holds only for the whole tensor, in its own units.
    pub(crate) fn has_amounts(&self) -> bool {
        let mut parameters = self
            .contenders()
            .flat_map(|(_, method)| method.parameters());
        self.lambda.is_some_and(|lambda| lambda > 0.0)
            || self.mu.is_some()
            || parameters.any(|parameter| parameter.in_units && self.has(parameter))
    }

    /// Whether the engine has the memory for `trace`, the simplest dense method.
    pub(crate) fn fits_densely(&self, engine: &Engine, shape: &[usize]) -> bool {
        let plain = CompletionRecipe::new(self, Penalty::PLAIN);
        plain.method().admit(engine, &plain, shape).is_ok()
    }

    pub(crate) fn check(&self, seen: &Observations) -> Result<()> {
        self.admits(self.penalty)?;
        require_non_negative("lambda", self.lambda)?;
        require_positive("mu", self.mu)?;
        require_positive("shrinkage", self.shrinkage)?;
        if self.rank == Some(0) {
            return Err(Error::argument("rank", 0, "1 or more"));
        }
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
        let ([low, high], ends) = (self.range(), self.bounds.into_iter().flatten());
        if low > high
            || !ends
                .chain(self.at_least)
                .chain(self.at_most)
                .all(f64::is_finite)
        {
            let given = format!("{:?}", self.bounds.unwrap_or([low, high]));
            return Err(Error::argument(
                "bounds",
                given,
                "two numbers, the lower first",
            ));
        }
        if self.scale_by.is_none() && (self.transforms.len() > 1 || !self.slice_weights.is_empty())
        {
            return Err(Error::argument(
                "scale-by",
                "left out",
                "given with transforms or weights by slice",
            ));
        }
        self.slice_weights
            .iter()
            .try_for_each(|&weight| require_positive("slice-weights", Some(weight)))?;
        if let Some([mode, period]) = self.period {
            let size = seen.shape().get(mode).filter(|_| period > 0);
            let allowed = "a mode, and a length of 1 or more";
            let size = size.ok_or_else(|| {
                Error::argument("period", format!("{:?}", [mode, period]), allowed)
            })?;
            let means = (seen.cell_count() / size) as f64 * period as f64;
            admit_bytes(|| "the periodic profile".into(), 32.0 * means)?;
        }
        let order = seen.shape().len();
        let modes = [
            ("slice-modes", self.slice_modes.map(Vec::from)),
            ("ordered-modes", self.ordered_modes.clone()),
            ("scale-by", self.scale_by.map(|mode| vec![mode])),
            ("bounds-by", self.bounds_by.map(|mode| vec![mode])),
            ("time-mode", self.time_mode.map(|mode| vec![mode])),
            ("subject-mode", self.subject_mode.map(|mode| vec![mode])),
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
        check_mode_weights("mode-weights", self.mode_weights.as_deref(), order)?;
        Penalty::methods().try_for_each(|(_, method)| method.check_ranges(self, seen))?;
        self.preparation().check(seen)?;
        self.check_blend(seen)
    }

    fn check_blend(&self, seen: &Observations) -> Result<()> {
        for part in &self.blend {
            let mut weights = part
                .except
                .iter()
                .map(|exception| exception.weight)
                .chain([part.weight]);
            weights.try_for_each(|weight| require_non_negative("a part's weight", Some(weight)))?;
            let params = &part.params;
            if params.penalty.method().is_none() || params.robust || !params.blend.is_empty() {
                let allowed = "of named penalties, none robust and none itself a blend";
                return Err(Error::argument(
                    "blend",
                    format!("of {}", params.penalty),
                    allowed,
                ));
            }
            params.check(seen)?;
        }
        Ok(())
    }
}
