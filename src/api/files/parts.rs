//! The arrays of a blend's parts in a file. Each is named for its part, as in `means_0`.

use crate::api::completion::LearnedPart;
use crate::data::Standardiser;
use crate::error::Result;
use crate::io::container::{Container, damaged};
use crate::model::completion::{CompletionParams, Learned};

/// Returns the parts' scalings, for the header.
pub(super) fn put(container: &mut Container, parts: &[LearnedPart]) -> Vec<Standardiser> {
    for (at, (_, learned)) in parts.iter().enumerate() {
        for (name, array) in learned.iter().flat_map(|learned| &learned.0) {
            container.put(&format!("{name}_{at}"), array);
        }
    }
    parts.iter().map(|part| part.0.clone()).collect()
}

pub(super) fn take(
    container: &mut Container,
    scalings: Vec<Standardiser>,
    params: &CompletionParams,
) -> Result<Vec<LearnedPart>> {
    let (settings, [low, high]) = (params.parts(), params.range());
    let is_named = settings
        .iter()
        .all(|part| part.params.penalty.method().is_some());
    let agrees =
        |scaling: &Standardiser| scaling.is_consistent() && scaling.shape == scalings[0].shape;
    if !(scalings.len() == settings.len() && scalings.iter().all(agrees) && is_named && low <= high)
    {
        return Err(damaged("its parts disagree in shape"));
    }
    let part = |(at, scaling)| {
        (
            scaling,
            Some(container.take_ending(&format!("_{at}")))
                .filter(|arrays| !arrays.is_empty())
                .map(Learned),
        )
    };
    Ok(scalings.into_iter().enumerate().map(part).collect())
}
