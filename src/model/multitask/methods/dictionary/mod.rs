//! `dictionary`: `specific_t = D' g_t`, with `|g_t|_1 <= alpha` and atoms, the rows of `D`, of
//! norm at most 1. Maurer, Pontil and Romera-Paredes 2013.

mod solver;

use self::solver::ALPHA;
use crate::backend::Engine;
use crate::error::{Error, Result, require, require_positive};
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::method::{ALTERNATING, Stoppings, require_bounded_curvature};
use crate::model::multitask::params::falling_lambda;
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, TaskMethod, TaskPath, TaskProblem,
    TaskRecipe, TaskSurvey,
};
use crate::model::{Climb, Ladder, Parameter, Walk};

const ATOMS: [usize; 10] = [2, 3, 4, 6, 8, 10, 12, 16, 24, 32];

fn sizes(recipe: &TaskRecipe, _: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    let climb = Climb::Outwards {
        first: 0,
        patience: 2,
    };
    let atoms = ATOMS.map(|atoms| atoms as f64);
    Ladder::extending(recipe, climb, atoms, 1.0..=512.0, |recipe, atoms| {
        recipe.params.atoms = Some(atoms as usize)
    })
}

pub(super) struct DictionaryTasks;

impl TaskMethod for DictionaryTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const {
            &[
                Parameter::scaled(&ALPHA, &[]),
                Parameter::new("atoms", &[sizes]),
            ]
        }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        require_positive("alpha", given.alpha)?;
        let atoms = given.atoms.map(|atoms| atoms as f64);
        require("atoms", atoms, "from 1 to 512", |atoms| {
            (1.0..=512.0).contains(&atoms)
        })
    }

    fn admits(&self, given: &MultiTaskParams) -> Result<()> {
        require_bounded_curvature(given, "dictionary")?;
        let allowed = "left out for dictionary, which alpha regularises";
        given.lambda.map_or(Ok(()), |lambda| {
            Err(Error::argument("lambda", lambda, allowed))
        })
    }

    /// It has no lambda: the codes' radius rises instead.
    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        given.alpha.is_none().then_some(Walk {
            vary: |recipe, multiple| recipe.set_multiple(&ALPHA, multiple),
            first: 0.5,
            density: 8.0,
            // It ends by the same rule as a path of lambdas.
            ..falling_lambda(0.3, 1.8)
        })
    }

    fn stoppings(&self) -> Stoppings {
        ALTERNATING
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for DictionaryTasks {
    fn dispatches(&self) -> f64 {
        220.0
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        _: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        solver::open(engine, input, None)
    }

    /// A new task is a Lasso on the atoms.
    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        let atoms = learned
            .atoms
            .ok_or_else(|| Error::Format("the model has no atoms".into()))?;
        let recipe = self.recipe(learned.params.clone());
        new.fit(new.rows(), &recipe, |input| {
            solver::open(new.engine, input, Some(atoms))
        })
    }
}
