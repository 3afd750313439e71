//! `network`: hidden layers that all tasks share. `multitask/network` trains it.

use crate::data::Loss;
use crate::error::{Error, Result};
use crate::model::multitask::method::Stoppings;
use crate::model::multitask::network::STOPPING;
use crate::model::multitask::{Fitter, MultiTaskParams, TaskMethod, TaskRecipe};
use crate::model::network::check_sizes;
use crate::model::{Parameter, Walk};

const WIDTH: usize = 128;
const MEMBERS: usize = 5;

pub(super) struct NetworkTasks;

impl TaskMethod for NetworkTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const { &[Parameter::new("width", &[]), Parameter::new("members", &[])] }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        check_sizes(given.width, given.members)
    }

    fn admits(&self, given: &MultiTaskParams) -> Result<()> {
        match given.loss {
            Loss::Hinge => Err(Error::argument("loss", given.loss, "any other for network")),
            _ => Ok(()),
        }
    }

    fn start(&self, recipe: &mut TaskRecipe) {
        recipe.params.width.get_or_insert(WIDTH);
        recipe.params.members.get_or_insert(MEMBERS);
    }

    fn walk(&self, _: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        None
    }

    fn stoppings(&self) -> Stoppings {
        Stoppings {
            last: STOPPING,
            trial: STOPPING,
        }
    }

    fn takes_sparse(&self, _: &MultiTaskParams) -> bool {
        true
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Network
    }
}
