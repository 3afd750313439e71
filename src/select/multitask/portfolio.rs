//! The models that a choice is among, from the simplest on.

use super::evaluation::Entrant;
use super::path::Budget;
use crate::data::{Loss, Target, Tasks};
use crate::error::{Error, Result};
use crate::model::multitask::hierarchy::{MANY_LEVELS, parts_and_contrasts};
use crate::model::multitask::kernel::BANDWIDTH;
use crate::model::multitask::{MultiTaskParams, Regularizer, TaskRecipe, Weighting};
use crate::select::Job;
use crate::select::constants::{COST_UNCERTAINTY, FOLDS, NEWTON_STEPS, TASKS_TO_CLUSTER};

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
    if table.features.is_sparse() {
        let has_tasks = !table.tasks.is_empty() || table.targets.len() > 1;
        return [(Pooled, Form::Usual)]
            .into_iter()
            .chain(has_tasks.then_some((Mean, Form::Favoured)))
            .collect();
    }
    let has_slopes = table.has_features() && !table.tasks.is_empty() && given.varying.is_none();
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

/// The network, if it takes the settings that were given.
pub(super) fn network(given: &MultiTaskParams) -> Option<TaskRecipe> {
    let model = Regularizer::Network;
    let is_allowed =
        [Regularizer::Auto, model].contains(&given.model) && given.admits(model).is_ok();
    is_allowed.then(|| TaskRecipe::new(given, model))
}

/// Whether no linear model may run: the network is named, has a setting given, or alone takes sparse classes.
pub(super) fn is_network_alone(table: &Tasks, given: &MultiTaskParams) -> bool {
    given.model == Regularizer::Network
        || given.width.or(given.members).is_some()
        || (table.features.is_sparse() && given.loss == Loss::Multinomial)
}

/// Whether the features are to be stored without their zeros. A named model keeps them as they came, if it can.
/// `auto` does so if one pass of `mixed` over the folds, which factors a matrix for each target, is past its budget.
pub(crate) fn wants_sparse(job: &Job, table: &Tasks, given: &MultiTaskParams) -> bool {
    let takes = |model: Regularizer| {
        given.admits(model).is_ok()
            && model
                .method()
                .is_some_and(|method| method.takes_sparse(given))
    };
    if given.model != Regularizer::Auto {
        return table.features.is_sparse() && takes(given.model);
    }
    let indicators = table
        .categories
        .iter()
        .map(|column| column.levels.len())
        .filter(|&levels| levels <= MANY_LEVELS);
    let (rows, width) = (
        table.rows() as f64,
        (table.features.ncols() + indicators.sum::<usize>()) as f64,
    );
    let factoring = |target: &Target| {
        let classes = (given.loss == Loss::Multinomial).then(|| target.classes().levels.len());
        let [parts, contrasts] = parts_and_contrasts(classes, width as usize, given.likelihood)
            .map(|count| count as f64);
        let order = contrasts * width.min(rows);
        parts * order * (rows * contrasts * width + order * order)
    };
    let steps = if given.loss == Loss::Squared {
        1.0
    } else {
        NEWTON_STEPS
    };
    let (cost, mut entries) = (
        FOLDS as f64 * steps * table.targets.iter().map(factoring).sum::<f64>(),
        0,
    );
    (0..table.rows()).for_each(|row| table.features.visit_row(row, |_, _| entries += 1));
    cost > COST_UNCERTAINTY * Budget::of_round(job, table, entries)
        && table.edges.is_empty()
        && table.group.is_none()
        && [Regularizer::Mean, Regularizer::Network]
            .into_iter()
            .any(takes)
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
