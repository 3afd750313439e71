//! Chooses a multi-task model and its settings by cross-validation.

mod folds;
mod validator;

use std::cell::RefCell;
use std::collections::BTreeMap;

use self::folds::deal;
use self::validator::RowValidator;
use super::search::Search;
use super::walk::{Trial, try_recipe};
use super::{Choice, Job};
use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::model::multitask::kernel::{self, BANDWIDTH};
use crate::model::multitask::{Entry, IndexedTable, MultiTaskParams, Regularizer, TaskRecipe};
use crate::model::{Amount, Family};

/// Whether a setting is needed that was not given.
fn is_open(given: &MultiTaskParams, first: &TaskRecipe) -> bool {
    given.model.method().is_none_or(|method| {
        given.open(method.parameters()).next().is_some()
            || method.walk(given).is_some()
            || kernel::ladder(first).is_some()
    })
}

fn starters(table: &Tasks, given: &MultiTaskParams) -> Result<Vec<TaskRecipe>> {
    if given.model.method().is_some() {
        return Ok(vec![TaskRecipe::new(given, given.model)]);
    }
    let entrants = |wanted: &'static [Entry]| {
        let suited = Regularizer::methods().filter(move |&(model, method)| {
            wanted.contains(&method.entry(table, given))
                && given.admits(model).is_ok()
                && method.check_table(table).is_ok()
        });
        suited.map(|(model, _)| TaskRecipe::new(given, model))
    };
    let mut recipes: Vec<_> = entrants(&[Entry::AsIndexed, Entry::AlsoFlat]).collect();
    if recipes.is_empty() {
        recipes.extend(entrants(&[Entry::InReserve]).next());
    }
    if table.tasks.len() > 1 && !given.flat {
        let flat = |recipe: TaskRecipe| recipe.with(|recipe| recipe.params.flat = true);
        recipes.extend(entrants(&[Entry::AlsoFlat]).map(flat));
    }
    if recipes.is_empty() {
        let allowed = "named, since no one model uses all the settings given";
        return Err(Error::argument("model", given.model, allowed));
    }
    Ok(recipes)
}

/// What decides how a recipe encodes the table.
#[derive(PartialEq)]
struct Encoding {
    flat: bool,
    tensor: bool,
    bandwidth: Amount,
    degree: Option<u32>,
}

impl Encoding {
    fn of(recipe: &TaskRecipe) -> Self {
        Self {
            flat: recipe.params.flat,
            tensor: recipe.method().is_tensor(),
            bandwidth: recipe.amount(&BANDWIDTH),
            degree: recipe.params.degree,
        }
    }
}

/// One dealing of a table's rows. Recipes in a row that encode it alike share their designs.
struct CrossValidation<'a> {
    job: &'a Job,
    table: &'a Tasks,
    fold_of: Vec<u32>,
    encoded: RefCell<(Encoding, RowValidator<'a>)>,
}

impl<'a> CrossValidation<'a> {
    /// `None` if the rows are too few for any fold.
    fn new(job: &'a Job, table: &'a Tasks, first: &TaskRecipe) -> Result<Option<Self>> {
        let indexed = IndexedTable::new(table, first)?;
        let fold_of = deal(job, &indexed)?;
        let validator = RowValidator::new(job, indexed, &fold_of, first)?;
        Ok((!validator.is_empty()).then(|| Self {
            job,
            table,
            fold_of,
            encoded: RefCell::new((Encoding::of(first), validator)),
        }))
    }

    /// Searches the kernel's setting, and under each value the method's own.
    fn search(
        &self,
        recipe: &TaskRecipe,
        given: &MultiTaskParams,
    ) -> Result<Trial<MultiTaskParams>> {
        let attempt = |recipe: &TaskRecipe, _| self.search_method(recipe, given);
        let mut search = Search::new(recipe, f64::INFINITY, &self.job.watch, &attempt);
        search.climb(kernel::ladder(recipe))?;
        search.best()
    }

    fn search_method(
        &self,
        recipe: &TaskRecipe,
        given: &MultiTaskParams,
    ) -> Result<Trial<MultiTaskParams>> {
        let mut encoded = self.encoded.borrow_mut();
        if encoded.0 != Encoding::of(recipe) {
            let indexed = IndexedTable::new(self.table, recipe)?;
            *encoded = (
                Encoding::of(recipe),
                RowValidator::new(self.job, indexed, &self.fold_of, recipe)?,
            );
        }
        let attempt = |recipe: &TaskRecipe, reach| try_recipe(&encoded.1, recipe, reach);
        let mut search = Search::new(recipe, f64::INFINITY, &self.job.watch, &attempt);
        for parameter in given.open(recipe.method().parameters()) {
            search.tune(parameter, &encoded.1.survey())?;
        }
        search.best()
    }

    /// The validated error of a plain model on the winner's features.
    fn baseline(&self, model: Regularizer, winner: &TaskRecipe) -> Result<f64> {
        let MultiTaskParams {
            loss,
            kernel,
            bandwidth,
            degree,
            flat,
            raw,
            ..
        } = winner.params;
        let plain = MultiTaskParams {
            model,
            loss,
            kernel,
            bandwidth,
            degree,
            flat,
            raw,
            ..Default::default()
        };
        let mut recipe = TaskRecipe::new(&plain, model);
        recipe.set_multiple(&BANDWIDTH, winner.multiple(&BANDWIDTH));
        Ok(self.search_method(&recipe, &plain)?.error)
    }
}

pub(crate) fn choose(
    job: &Job,
    table: &Tasks,
    given: &MultiTaskParams,
) -> Result<Choice<MultiTaskParams>> {
    let mut recipes = starters(table, given)?;
    let validation =
        is_open(given, &recipes[0]).then(|| CrossValidation::new(job, table, &recipes[0]));
    let Some(validation) = validation.transpose()?.flatten() else {
        return Ok(Choice::unvalidated(recipes.remove(0)));
    };
    let mut trials = Vec::new();
    for recipe in &recipes {
        trials.push(validation.search(recipe, given)?);
        if job.watch.stopped() {
            break;
        }
    }
    trials.sort_by(|a, b| a.criterion.total_cmp(&b.criterion));
    let (winner, mut baselines) = (&trials[0], BTreeMap::new());
    for model in Regularizer::BASELINES
        .into_iter()
        .filter(|_| !job.watch.stopped())
    {
        let error = match model == given.model && given.lambda.is_none() {
            true => winner.error,
            false => validation.baseline(model, &winner.recipe)?,
        };
        baselines.insert(model.to_string(), error);
    }
    Ok(Choice {
        recipe: winner.recipe.clone(),
        candidates: trials.iter().map(|trial| trial.candidate(1)).collect(),
        expected_error: Some(winner.error),
        baselines,
    })
}
