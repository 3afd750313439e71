//! Fits a completion that stays as factors.

use std::sync::Arc;
use std::time::Instant;

use super::builder::Completion;
use crate::api::{CpModel, Factored, Report};
use crate::data::{Observations, Standardiser};
use crate::error::{Error, Result};
use crate::model::Decomposition;
use crate::model::completion::{CompletionParams, Penalty};
use crate::solver::Stage;

impl Completion {
    /// Fits the penalty `tucker` without forming the dense tensor, so that the index space may be far
    /// larger than memory.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if another penalty is named. The model has no intervals.
    pub fn fit_factored(&self, seen: &Observations) -> Result<Factored> {
        let (fitted, standardiser, report) =
            self.decompose(seen, Penalty::FACTORED, "a factored model")?;
        let Decomposition::Tucker(model) = Arc::unwrap_or_clone(fitted) else {
            unreachable!("the method has a core")
        };
        Ok(Factored {
            model,
            standardiser,
            labels: seen.labels.clone(),
            value_name: seen.value_name.clone(),
            report,
        })
    }

    /// As [`Completion::fit_factored`], for the penalty `cp`.
    ///
    /// ```
    /// use modefold::ndarray::{Array3, array};
    /// use modefold::{Completion, Observations};
    ///
    /// let mut tensor = Array3::from_shape_fn((3, 4, 5), |(i, j, k)| ((i + 1) * (j + 1) * (k + 1)) as f64);
    /// tensor[[0, 1, 2]] = f64::NAN;
    /// let model = Completion::new().nonnegative(true).fit_cp(&Observations::from_array(tensor.view()))?;
    /// assert!((model.predict(array![[0, 1, 2]].view())?[0] - 6.0).abs() < 0.01);
    /// assert_eq!(model.report().factors.as_ref().unwrap().loadings()[2].dim(), (5, 1));
    /// # Ok::<(), modefold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if another penalty is named.
    pub fn fit_cp(&self, seen: &Observations) -> Result<CpModel> {
        let (fitted, standardiser, report) =
            self.decompose(seen, Penalty::COMPONENTS, "a CP model")?;
        let sides = |axis: &crate::data::Axis| {
            let followed = axis.sides.iter().filter(|_| report.params.follows_sides());
            followed.map(|side| side.features.clone()).collect()
        };
        Ok(CpModel {
            sides: seen.axes.iter().map(sides).collect(),
            adapted: Default::default(),
            fitted,
            standardiser,
            labels: seen.labels.clone(),
            value_name: seen.value_name.clone(),
            report,
        })
    }

    /// Whether the settings ask for the model of [`Completion::fit_cp`], and not that of
    /// [`Completion::fit_factored`].
    pub fn asks_for_cp(&self) -> bool {
        self.settled()
            .is_ok_and(|params| params.penalty == Penalty::COMPONENTS)
    }

    fn decompose(
        &self,
        seen: &Observations,
        penalty: Penalty,
        what: &str,
    ) -> Result<(Arc<Decomposition>, Standardiser, Report<CompletionParams>)> {
        if ![Penalty::default(), penalty].contains(&self.params.penalty) {
            let allowed = format!("{penalty} or auto for {what}");
            return Err(Error::argument("penalty", self.params.penalty, allowed));
        }
        let (started, mut builder) = (Instant::now(), self.clone().penalty(penalty));
        builder.params.blend.clear();
        let (job, summary, screened) = builder.begin(seen)?;
        let seen = screened.seen.as_ref().unwrap_or(seen);
        let target = self.target(seen, &summary);
        let plan = builder.plan(&job, target)?;
        let filled =
            builder
                .filler(&job, &plan, Stage::Fitting)
                .fill::<f64>(seen, &summary, Some(&[]))?;
        let (fitted, standardiser) = filled.factored.expect("the method has factors");
        let mut report = builder.report(target, &plan, filled.report);
        report.warnings.splice(0..0, screened.warnings);
        report.stamp(&job, started);
        Ok((fitted, standardiser, report))
    }

    /// The settings, with `cp` or `tucker` as the penalty if factors or non-negative loadings were asked for.
    pub(super) fn settled(&self) -> Result<CompletionParams> {
        let mut params = self.params.clone();
        params.nonnegative = params.nonnegative.filter(|&wanted| wanted);
        if !self.factors && params.nonnegative.is_none() {
            return Ok(params);
        }
        if params.penalty.method().is_none() {
            params.penalty = if params.ranks.is_some() {
                Penalty::FACTORED
            } else {
                Penalty::COMPONENTS
            };
        }
        params.blend.clear();
        match params.penalty {
            Penalty::COMPONENTS => params.draws = Some(0),
            other if self.factors && other != Penalty::FACTORED => {
                let allowed = format!(
                    "{} or {} to have factors",
                    Penalty::COMPONENTS,
                    Penalty::FACTORED
                );
                return Err(Error::argument("penalty", other, allowed));
            }
            _ => {}
        }
        Ok(params)
    }
}
