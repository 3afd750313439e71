//! Chooses a multi-task model and its settings by cross-validation: a linear model, and a network to
//! blend with it.

mod counted;
mod evaluation;
mod folds;
mod hierarchical;
mod latest;
mod linear;
mod network;
mod occasions;
mod path;
mod penalised;
mod portfolio;
mod scores;

pub use self::latest::LatestError;
use self::linear::Validated;
use self::network::{Blend, Fitted, Request};
pub(crate) use self::portfolio::wants_sparse;
use self::scores::Score;
use super::constants::ROWS_FOR_A_NETWORK;
use super::{Candidate, Choice, Job};
use crate::backend::{Phase, Purpose};
use crate::data::{Loss, Tasks};
use crate::error::{Error, Result};
use crate::model::multitask::hierarchy::Forecast;
use crate::model::multitask::{
    ErrorScale, Fold, HeldOutError, HeldOutErrors, IndexedTable, MultiTaskParams, TaskRecipe,
};
use crate::solver::{Limits, Stage};

pub(crate) struct Selection {
    pub choice: Choice<MultiTaskParams>,
    /// It has no other final fit, since its members leave out the folds.
    pub network: Option<Fitted>,
    /// These two have an entry for each target, if all have one.
    pub errors: Option<Vec<HeldOutErrors>>,
    pub scales: Option<Vec<ErrorScale>>,
    pub latest_error: Option<LatestError>,
}

/// The `limits` are a network's.
pub(crate) fn choose(
    job: &Job,
    table: &Tasks,
    given: &MultiTaskParams,
    limits: Limits,
) -> Result<Selection> {
    let (given, replayed) = given.unblended();
    let counted = counted::prepared(job, table, given.loss);
    let table = counted.as_ref().unwrap_or(table);
    let recipe = portfolio::network(replayed.map_or(&given, |part| &part.params));
    if let Some(recipe) = recipe
        .as_ref()
        .filter(|_| replayed.is_none() && portfolio::is_network_alone(table, &given))
    {
        return network_alone(job, table, recipe, &limits);
    }
    let limits = Limits {
        stage: Stage::Validating,
        ..limits
    };
    job.placer.time(Phase::Validate, || {
        let (choice, validated) = linear::choose(job, table, &given)?;
        let mut selection = Selection::of(choice);
        let is_worth_trying = validated.is_some()
            && table.has_features()
            && table.rows() >= ROWS_FOR_A_NETWORK
            && !job.watch.stopped();
        let winner = validated.as_ref().map(|validated| &validated.outcomes[0]);
        let mut whole = winner.map(|winner| (&winner.trial.params, winner.scores.clone()));
        if let Some(recipe) = recipe.filter(|_| is_worth_trying || replayed.is_some()) {
            let weight = replayed.map(|part| part.weight);
            match selection.blend(job, table, (&recipe, weight), validated.as_ref(), &limits) {
                Err(Error::TooLarge { .. } | Error::Numerical(_)) if weight.is_none() => {
                    selection
                        .choice
                        .notes
                        .push("not tried, as too large or unstable: network".into());
                }
                blended => whole = blended?.or(whole),
            }
        }
        if let Some((linear, scores)) = whole {
            let indexed = IndexedTable::new(table, &selection.choice.recipe)?;
            selection.measure_errors(job, &indexed, Some(linear), scores, &limits)?;
        }
        Ok(selection)
    })
}

fn train(
    job: &Job,
    indexed: &IndexedTable,
    (recipe, purpose): (&TaskRecipe, Purpose),
    fold_of: &[u32],
    limits: &Limits,
) -> Result<(Fitted, Vec<Fold>)> {
    let folds = folds::merged(indexed, fold_of, recipe.params.members.unwrap_or(1));
    let request = Request {
        params: &recipe.params,
        folds: &folds,
        like: None,
        purpose,
    };
    Ok((request.train(job, indexed, limits)?, folds))
}

fn network_alone(
    job: &Job,
    table: &Tasks,
    recipe: &TaskRecipe,
    limits: &Limits,
) -> Result<Selection> {
    let indexed = IndexedTable::new(table, recipe)?;
    let fold_of = folds::deal(job, &indexed, true)?;
    let (fitted, folds) = job.placer.time(Phase::Solve, || {
        train(job, &indexed, (recipe, Purpose::Result), &fold_of, limits)
    })?;
    let (scores, mut selection) = (
        fitted.scores(&indexed, &folds),
        Selection::of(Choice::unvalidated(recipe.clone())),
    );
    selection.network = Some(fitted);
    job.placer.time(Phase::Validate, || {
        selection.measure_errors(job, &indexed, None, scores, limits)
    })?;
    Ok(selection)
}

impl Selection {
    fn of(choice: Choice<MultiTaskParams>) -> Self {
        Self {
            choice,
            network: None,
            errors: None,
            scales: None,
            latest_error: None,
        }
    }

    /// Trains the network, and keeps it if its `weight` is given or it gains. Returns the settings of the
    /// blend's linear part, and the scores of the whole.
    fn blend<'a>(
        &mut self,
        job: &Job,
        table: &Tasks,
        (recipe, weight): (&TaskRecipe, Option<f64>),
        linear: Option<&'a Validated>,
        limits: &Limits,
    ) -> Result<Option<(&'a MultiTaskParams, Vec<Score>)>> {
        let (indexed, loss) = (IndexedTable::new(table, recipe)?, recipe.params.loss);
        let fold_of = linear.map_or_else(
            || folds::deal(job, &indexed, false),
            |linear| Ok(linear.fold_of.clone()),
        )?;
        let (fitted, _) = train(job, &indexed, (recipe, Purpose::Trial), &fold_of, limits)?;
        let Some(Validated {
            outcomes, folds, ..
        }) = linear
        else {
            self.network = weight.map(|weight| Fitted { weight, ..fitted });
            return Ok(None);
        };
        let scores = fitted.scores(&indexed, folds);
        let (error, device) = (scores::error(&scores, loss), Some(fitted.engine.kind()));
        let candidate = Candidate {
            params: recipe.params.clone(),
            error,
            round: 1,
            device,
            soundness: None,
        };
        self.choice
            .candidates
            .extend(error.is_finite().then_some(candidate));
        let given = weight.map(|weight| Blend::new(loss, &outcomes[0], &scores, weight));
        let Some(Blend {
            linear,
            weight,
            scores,
        }) = given.or_else(|| Blend::best(loss, outcomes, &scores, &fold_of))
        else {
            return Ok(None);
        };
        self.choice.recipe = linear.trial.recipe.clone();
        self.network = Some(Fitted { weight, ..fitted });
        Ok(Some((&linear.trial.params, scores)))
    }

    /// Records the errors to expect, from the held-out `scores` of the whole model.
    fn measure_errors(
        &mut self,
        job: &Job,
        indexed: &IndexedTable,
        linear: Option<&MultiTaskParams>,
        scores: Vec<Score>,
        limits: &Limits,
    ) -> Result<()> {
        let (recipe, index) = (&self.choice.recipe, &indexed.task_index);
        let loss = recipe.params.loss;
        self.choice.expected_error =
            Some(scores::error(&scores, loss)).filter(|error| error.is_finite());
        let mut by_target = vec![Vec::new(); index.targets.len()];
        scores
            .iter()
            .for_each(|score| by_target[score.target].push(score));
        if self.network.is_none() {
            let errors_of = |scores: &Vec<&Score>| {
                HeldOutErrors::of(scores.iter().map(|score| score.residual(loss)))
            };
            self.errors = by_target.iter().map(errors_of).collect();
        }
        let labels = Vec::from_iter(index.columns.iter().map(|column| column.1.len()));
        let scale = |(target, scores): (usize, &Vec<&Score>)| {
            let error = |score: &&Score| {
                // A penalised model has one variance for all rows.
                let usual = self
                    .errors
                    .as_ref()
                    .map_or(f64::NAN, |errors| errors[target].mean_square);
                let variance = if score.forecast.variance.is_nan() {
                    usual
                } else {
                    score.forecast.variance
                };
                let member = &index.members[indexed.tasks[[score.row, target]] as usize];
                HeldOutError {
                    forecast: Forecast {
                        variance,
                        ..score.forecast
                    },
                    value: score.value,
                    labels: member[..labels.len()].to_vec(),
                }
            };
            ErrorScale::fit(&Vec::from_iter(scores.iter().map(error)), &labels)
        };
        // A linear model of counts has a variance that follows its mean already.
        if loss == Loss::Squared || (loss == Loss::Poisson && self.network.is_some()) {
            self.scales = by_target.iter().enumerate().map(scale).collect();
        }
        let limits = Limits {
            stage: Stage::Validating,
            ..*limits
        };
        // The fit does not depend on this figure, and so must not fail for it.
        self.latest_error =
            match latest::error(job, indexed, linear, self.network.as_ref(), &limits) {
                Err(Error::TooLarge { .. } | Error::Numerical(_)) => None,
                found => found?,
            };
        Ok(())
    }
}
