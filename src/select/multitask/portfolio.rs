//! The models that a choice is among, from the simplest on.

use super::evaluation::Entrant;
use crate::data::{Loss, Tasks};
use crate::error::{Error, Result};
use crate::model::multitask::kernel::BANDWIDTH;
use crate::model::multitask::{MultiTaskParams, Regularizer, TaskRecipe, Weighting};
use crate::select::constants::TASKS_TO_CLUSTER;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Usual,
    /// It is the likeliest to win, so it may spend the budgets of two rounds.
    Favoured,
    /// Only the intercepts vary, which costs little however wide the table is.
    Intercepts,
    /// The task columns after the first are indicators.
    Flat,
    /// The table has an input for this model alone, so it runs at any cost.
    Required,
}

/// Each row whose condition holds adds its model, if that takes the settings and the table.
/// Hierarchies go first, since they have few settings and say how sure they are.
fn usual_models(table: &Tasks, given: &MultiTaskParams) -> Vec<(Regularizer, Form)> {
    use Regularizer::*;
    let has_features = table.features.ncols() + table.categories.len() > 0;
    let has_slopes = has_features && !table.tasks.is_empty() && given.varying.is_none();
    let has_many_tasks =
        matches!(&table.tasks[..], [only] if only.levels.len() >= TASKS_TO_CLUSTER);
    let modes = table.tasks.len() + usize::from(table.targets.len() > 1);
    let can_flatten = table.tasks.len() > 1 && !given.flat;
    let rows = [
        (has_slopes, Mixed, Form::Intercepts),
        (true, Mixed, Form::Favoured),
        (true, Graph, Form::Required),
        (true, Orthogonal, Form::Required),
        (has_many_tasks, Clustered, Form::Usual),
        (true, Mean, Form::Usual),
        (true, L21, Form::Usual),
        (true, MeanTrace, Form::Usual),
        (modes > 1 && !given.flat, Latent, Form::Usual),
        (can_flatten, Mean, Form::Flat),
        (can_flatten, L21, Form::Flat),
        (can_flatten, MeanTrace, Form::Flat),
    ];
    let holding = rows.into_iter().filter(|row| row.0);
    holding.map(|(_, model, form)| (model, form)).collect()
}

/// There is at least one, and the first runs at any cost.
pub(super) fn entrants(table: &Tasks, given: &MultiTaskParams) -> Result<Vec<Entrant>> {
    use Regularizer::*;
    if given.model.method().is_some() {
        let starter = TaskRecipe::new(given, given.model);
        return Ok(vec![Entrant::new(starter, given, Some(f64::INFINITY))]);
    }
    let suits = |&(model, _): &(Regularizer, Form)| {
        let checked = model.method().map(|method| method.check_table(table));
        matches!(checked, Some(Ok(()))) && given.admits(model).is_ok()
    };
    let mut models = usual_models(table, given);
    models.retain(suits);
    // A setting may call for a model that is not usual.
    if models.is_empty() {
        let reserve = [Envelope, Tucker, Dictionary, Clustered].map(|model| (model, Form::Usual));
        models.extend(reserve.into_iter().find(suits));
    }
    if models.is_empty() {
        let allowed = "named, since no one model uses all the settings given";
        return Err(Error::argument("model", given.model, allowed));
    }
    let entrant = |(at, (model, form))| {
        let grant = match (at, form) {
            (0, _) | (_, Form::Required) => Some(f64::INFINITY),
            (_, Form::Favoured) => Some(2.0),
            _ => None,
        };
        Entrant::new(starter(table, given, model, form), given, grant)
    };
    Ok(models.into_iter().enumerate().map(entrant).collect())
}

fn starter(table: &Tasks, given: &MultiTaskParams, model: Regularizer, form: Form) -> TaskRecipe {
    let mut recipe = TaskRecipe::new(given, model);
    // A lambda that was given means something only under the weighting that it was found for.
    if !recipe.is_hierarchy() && given.lambda.is_none() {
        recipe.params.weighting.get_or_insert(Weighting::Rows);
    }
    let params = &mut recipe.params;
    params.flat |= form == Form::Flat;
    if form == Form::Intercepts {
        params.combined = params.combined.or((table.tasks.len() > 1).then_some(true));
        if params.loss == Loss::Poisson {
            params.overdispersed.get_or_insert(true);
        }
        (params.varying, params.diagonal) = (Some(Vec::new()), None);
    }
    recipe
}

/// A plain model on the leader's features.
pub(super) fn baseline(
    model: Regularizer,
    given: &MultiTaskParams,
    leader: &TaskRecipe,
) -> TaskRecipe {
    let like = &leader.params;
    let plain = MultiTaskParams {
        loss: like.loss,
        kernel: like.kernel,
        bandwidth: like.bandwidth,
        degree: like.degree,
        flat: like.flat,
        raw: like.raw,
        weighting: match leader.is_hierarchy() {
            true => given.weighting.or(Some(Weighting::Rows)),
            false => like.weighting,
        },
        ..Default::default()
    };
    let mut recipe = TaskRecipe::new(&plain, model);
    recipe.set_multiple(&BANDWIDTH, leader.multiple(&BANDWIDTH));
    recipe
}
