//! How a method declares its settings, and the values that validation should try.
//!
//! A [`Ladder`] is the grid of values for one setting. A multi-task model also has a [`Walk`], its
//! regularisation path, which is followed with warm starts on every rung.

use std::fmt::Display;
use std::ops::RangeBounds;

use super::{Recipe, Scaled};
use crate::error::{Error, Result};

/// The settings of a family of methods. As JSON, their keys are the names of [`Parameter`]s.
pub(crate) trait Family: Clone + PartialEq + serde::Serialize + 'static {
    /// What a ladder may know of the data.
    type Survey;

    /// The names of the settings that are there.
    fn names(&self) -> Vec<String> {
        match serde_json::to_value(self) {
            Ok(serde_json::Value::Object(fields)) => {
                fields.into_iter().map(|field| field.0).collect()
            }
            _ => unreachable!("settings are a struct of plain data"),
        }
    }

    fn has(&self, parameter: &Parameter<Self>) -> bool {
        self.names().iter().any(|name| name == parameter.name)
    }

    /// The method's parameters that were not given and have ladders to search.
    fn open<'a>(
        &self,
        parameters: &'a [Parameter<Self>],
    ) -> impl Iterator<Item = &'a Parameter<Self>> {
        parameters
            .iter()
            .filter(|parameter| !parameter.ladders.is_empty() && !self.has(parameter))
    }

    /// Refuses a setting that some of `methods` take, but not the one `chosen` under `flag`.
    fn check_taken<M: Copy + Display + PartialEq>(
        &self,
        (flag, chosen): (&'static str, M),
        methods: &[(M, &[Parameter<Self>])],
    ) -> Result<()> {
        for name in self.names() {
            let takes = |list: &[Parameter<Self>]| list.iter().any(|taken| taken.name == name);
            let users: Vec<M> = methods
                .iter()
                .filter(|method| takes(method.1))
                .map(|method| method.0)
                .collect();
            if !users.is_empty() && !users.contains(&chosen) {
                let users: Vec<String> = users.iter().map(M::to_string).collect();
                return Err(Error::argument(
                    flag,
                    chosen,
                    format!("{} to use {name}", users.join(" or ")),
                ));
            }
        }
        Ok(())
    }
}

/// Makes a ladder around the best recipe so far, if there is anything to try.
pub(crate) type LadderOf<P> = fn(&Recipe<P>, &<P as Family>::Survey) -> Option<Ladder<P>>;

/// A setting that only some methods take.
pub(crate) struct Parameter<P: Family> {
    pub name: &'static str,
    /// Climbed in turn, if the setting is left out.
    pub ladders: &'static [LadderOf<P>],
    /// Whether it changes the fit so much that it is searched before the family's own settings.
    pub structural: bool,
    /// Whether a given value holds for the whole data only, and not for a crop.
    pub in_units: bool,
}

impl<P: Family> Parameter<P> {
    pub const fn new(name: &'static str, ladders: &'static [LadderOf<P>]) -> Self {
        Self {
            name,
            ladders,
            structural: false,
            in_units: false,
        }
    }

    pub const fn structural(name: &'static str, ladders: &'static [LadderOf<P>]) -> Self {
        Self {
            structural: true,
            ..Self::new(name, ladders)
        }
    }

    pub const fn scaled(setting: &Scaled<P>, ladders: &'static [LadderOf<P>]) -> Self {
        Self {
            in_units: true,
            ..Self::new(setting.name, ladders)
        }
    }
}

pub(crate) struct Ladder<P> {
    pub rungs: Vec<Recipe<P>>,
    pub climb: Climb,
    /// The further rungs to try beyond the first and beyond the last, if that end wins.
    pub beyond: [Vec<Recipe<P>>; 2],
}

/// How far a ladder may be extended at each end, and the least and greatest ratio of those rungs.
const FURTHER_RUNGS: i32 = 8;
const FURTHER_RATIOS: [f64; 2] = [1.5, 10.0];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Climb {
    /// Tries every rung against the best so far.
    Every,
    /// Moves up from `first`, and down if that gains little, until `patience` rungs in a row bring no gain.
    Outwards { first: usize, patience: usize },
    /// Moves up from `first` through ever costlier rungs, while the expected gain is worth the cost, until two rungs
    /// in a row bring no gain, or above the lowest two, `patience` rungs do.
    Upwards { first: usize, patience: usize },
}

impl<P: Clone> Ladder<P> {
    /// A rung for each value, which `set` puts into the recipe.
    pub fn of<T>(
        recipe: &Recipe<P>,
        climb: Climb,
        values: impl IntoIterator<Item = T>,
        set: impl Fn(&mut Recipe<P>, T),
    ) -> Option<Self> {
        let rung = |value| recipe.with(|recipe| set(recipe, value));
        let rungs: Vec<_> = values.into_iter().map(rung).collect();
        (!rungs.is_empty()).then_some(Self {
            rungs,
            climb,
            beyond: Default::default(),
        })
    }

    /// As [`Self::of`], for roughly geometric values. It extends them at both ends while they stay
    /// `within` the setting's range. An end at 0 is not extended.
    pub fn extending(
        recipe: &Recipe<P>,
        climb: Climb,
        values: impl IntoIterator<Item = f64>,
        within: impl RangeBounds<f64>,
        set: impl Fn(&mut Recipe<P>, f64),
    ) -> Option<Self> {
        let values: Vec<f64> = values.into_iter().collect();
        let further = |inward: Option<(&f64, &f64)>| {
            let Some((&edge, &inner)) = inward.filter(|(edge, _)| **edge > 0.0) else {
                return Vec::new();
            };
            let [least, most] = FURTHER_RATIOS;
            let ratio = match edge > inner {
                true => (edge / inner).clamp(least, most),
                false => (inner / edge).clamp(least, most).recip(),
            };
            let values = (1..=FURTHER_RUNGS).map(|step| edge * ratio.powi(step));
            let values = values.take_while(|value| within.contains(value));
            values
                .map(|value| recipe.with(|recipe| set(recipe, value)))
                .collect()
        };
        let beyond = [
            further(values.first().zip(values.get(1))),
            further(values.last().zip(values.iter().nth_back(1))),
        ];
        Some(Self {
            beyond,
            ..Self::of(recipe, climb, values, &set)?
        })
    }

    /// A rung for each multiple of the setting's natural size.
    pub fn of_multiples(
        recipe: &Recipe<P>,
        climb: Climb,
        setting: &Scaled<P>,
        multiples: impl IntoIterator<Item = f64>,
    ) -> Option<Self> {
        Self::extending(recipe, climb, multiples, .., |recipe, multiple| {
            recipe.set_multiple(setting, multiple)
        })
    }
}

/// A geometric path of multiples of a setting's natural size, each fitted from the last.
pub(crate) struct Walk<P> {
    pub vary: fn(&mut Recipe<P>, f64),
    pub first: f64,
    /// Steps in a decade: negative where the multiples fall.
    pub density: f64,
    /// The least and greatest length. The error can dip twice, so only a large rise ends the walk early.
    pub decades: [f64; 2],
    /// It ends after `patience` steps in a row that are level, or this share above the best.
    pub setback: f64,
    pub patience: usize,
    pub is_level: fn(Step) -> bool,
}

/// The position of a walk.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    /// The distance from the first multiple.
    pub decades: f64,
    /// The size of the error's relative change since the step before.
    pub change: f64,
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;
    use crate::{Penalty, Regularizer};

    fn assert_keys<P: Family + DeserializeOwned>(parameters: &[Parameter<P>]) {
        for Parameter { name, .. } in parameters {
            assert!(
                serde_json::from_value::<P>(json!({ *name: null })).is_ok(),
                "{name}"
            );
        }
    }

    /// A misspelled parameter would always seem to be left out.
    #[test]
    fn every_parameter_is_a_key_of_its_family() {
        Penalty::methods().for_each(|(_, method)| assert_keys(method.parameters()));
        Regularizer::methods().for_each(|(_, method)| assert_keys(method.parameters()));
    }
}
