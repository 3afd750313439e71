//! Searches one candidate's settings on one dealing of the rows, if the budget allows.

use std::cell::RefCell;

use super::folds::Fold;
use super::hierarchical::HierarchyValidator;
use super::ledger::{Ledger, Scores};
use super::penalised::{Designs, PenalisedValidator};
use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::model::multitask::hierarchy::{Grouped, MANY_LEVELS};
use crate::model::multitask::kernel::{self, BANDWIDTH};
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, Regularizer, TaskRecipe, TaskSurvey,
    Weighting,
};
use crate::model::{Amount, Family};
use crate::select::search::Search;
use crate::select::walk::{Trial, Validator, try_recipe};

/// The least share of a tensor's combinations that have rows, for it to be worth a trial.
const NEARLY_EMPTY: f64 = 0.1;
const TOO_DEAR: &str = "too costly for this effort";

pub(super) struct Outcome {
    pub trial: Trial<MultiTaskParams>,
    pub scores: Scores,
}

/// A candidate's result, or why it was passed over.
pub(super) type Verdict = std::result::Result<Outcome, &'static str>;

/// What decides how a recipe encodes the table.
#[derive(PartialEq)]
struct Encoding {
    flat: bool,
    tensor: bool,
    weighting: Option<Weighting>,
    bandwidth: Amount,
    degree: Option<u32>,
}

impl Encoding {
    fn of(recipe: &TaskRecipe) -> Self {
        Self {
            flat: recipe.params.flat,
            tensor: recipe.method().is_tensor(),
            weighting: recipe.params.weighting,
            bandwidth: recipe.amount(&BANDWIDTH),
            degree: recipe.params.degree,
        }
    }
}

pub(super) struct CrossValidation<'a> {
    ledger: &'a Ledger<'a>,
    /// As the first candidate reads the table.
    indexed: &'a IndexedTable<'a>,
    folds: &'a [Fold],
    /// Recipes in a row that encode the table alike share their designs.
    designs: RefCell<Option<(Encoding, Designs<'a>)>>,
}

impl<'a> CrossValidation<'a> {
    pub fn new(ledger: &'a Ledger<'a>, indexed: &'a IndexedTable<'a>, folds: &'a [Fold]) -> Self {
        Self {
            ledger,
            indexed,
            folds,
            designs: RefCell::new(None),
        }
    }

    /// `allowance` is infinite for a candidate that must be tried.
    pub fn judge(
        &self,
        recipe: &TaskRecipe,
        given: &MultiTaskParams,
        allowance: f64,
    ) -> Result<Verdict> {
        self.ledger.begin(allowance);
        let trial = match recipe.method().fitter() {
            Fitter::Penalised(method) => self.penalised(method, recipe, given, allowance),
            Fitter::Hierarchical(method) => {
                let grouped = Grouped::new(self.indexed, recipe.params.loss)?;
                match HierarchyValidator::new(
                    self.ledger,
                    &grouped,
                    method,
                    self.folds,
                    &recipe.params,
                )? {
                    None => Ok(Err("a target has too few values")),
                    Some(validator) if validator.price(&recipe.params) > allowance => {
                        Ok(Err(TOO_DEAR))
                    }
                    Some(validator) => self
                        .tune(&validator, &validator.survey(), recipe, given)
                        .map(Ok),
                }
            }
        };
        match trial {
            Err(Error::TooLarge { .. }) if allowance.is_finite() => {
                Ok(Err("too large for the memory"))
            }
            Err(Error::Numerical(_)) if allowance.is_finite() => {
                Ok(Err("its arithmetic broke down"))
            }
            trial => Ok(trial?.map(|trial| Outcome {
                trial,
                scores: self.ledger.take_scores(),
            })),
        }
    }

    fn tune(
        &self,
        validator: &impl Validator<Params = MultiTaskParams>,
        survey: &TaskSurvey,
        recipe: &TaskRecipe,
        given: &MultiTaskParams,
    ) -> Result<Trial<MultiTaskParams>> {
        let attempt = |recipe: &TaskRecipe, reach| try_recipe(validator, recipe, reach);
        let mut search = Search::new(recipe, f64::INFINITY, &self.ledger.job.watch, &attempt);
        for parameter in given.open(recipe.method().parameters()) {
            search.tune(parameter, survey)?;
        }
        search.best()
    }

    /// Why a penalised model is not worth setting up on this table.
    fn objection(&self, table: &Tasks, recipe: &TaskRecipe) -> Option<&'static str> {
        if Regularizer::BASELINES.contains(&recipe.params.model) {
            return None;
        }
        let flattened = table.tasks.iter().skip(1).filter(|_| recipe.params.flat);
        let grid: f64 = table
            .tasks
            .iter()
            .map(|column| column.levels.len() as f64)
            .product();
        let filled =
            self.indexed.task_index.members.len() as f64 / table.targets.len() as f64 / grid;
        if table
            .categories
            .iter()
            .chain(flattened)
            .any(|column| column.levels.len() > MANY_LEVELS)
        {
            return Some("a column has too many levels for indicators");
        }
        let is_alone =
            table.rows() * table.targets.len() < 2 * self.indexed.task_index.members.len();
        if is_alone && !recipe.params.flat && !recipe.method().is_tensor() {
            return Some("most tasks have one row");
        }
        (recipe.method().is_tensor() && filled < NEARLY_EMPTY)
            .then_some("its grid of tasks is nearly empty")
    }

    /// Searches the kernel's setting, and under each value the method's own.
    fn penalised(
        &self,
        method: &dyn PenalisedMethod,
        recipe: &TaskRecipe,
        given: &MultiTaskParams,
        allowance: f64,
    ) -> Result<std::result::Result<Trial<MultiTaskParams>, &'static str>> {
        let (table, ledger, folds) = (self.indexed.table, self.ledger, self.folds.len() as f64);
        if let Some(objection) = self
            .objection(table, recipe)
            .filter(|_| allowance.is_finite())
        {
            return Ok(Err(objection));
        }
        let is_encoded = |recipe: &TaskRecipe| {
            self.designs
                .borrow()
                .as_ref()
                .is_some_and(|known| known.0 == Encoding::of(recipe))
        };
        let cost = IndexedTable::new(table, recipe)?.cost(method, recipe);
        if folds * (cost.search + if is_encoded(recipe) { 0.0 } else { cost.set_up }) > allowance {
            return Ok(Err(TOO_DEAR));
        }
        let attempt = |recipe: &TaskRecipe, _| {
            if !is_encoded(recipe) {
                self.designs.take();
                let designs = Designs::new(
                    ledger.job,
                    IndexedTable::new(table, recipe)?,
                    self.folds,
                    recipe,
                )?;
                self.designs.replace(Some((Encoding::of(recipe), designs)));
                ledger.charge(folds * cost.set_up);
            }
            let known = self.designs.borrow();
            let designs = &known.as_ref().expect("the folds were encoded").1;
            self.tune(
                &PenalisedValidator {
                    ledger,
                    designs,
                    method,
                    cost,
                },
                &designs.survey(),
                recipe,
                given,
            )
        };
        let mut search = Search::new(recipe, f64::INFINITY, &ledger.job.watch, &attempt);
        search.climb(kernel::ladder(recipe).filter(|_| given.kernel.is_some()))?;
        search.best().map(Ok)
    }
}
