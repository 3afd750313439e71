//! One fit, with every setting given.

pub(crate) mod completion;
pub(crate) mod compression;
pub(crate) mod multitask;
mod recipe;
pub(crate) mod tucker;
mod tuning;

pub(crate) use recipe::{Amount, Recipe, Scale, Scaled};
pub(crate) use tuning::{Climb, Family, Ladder, Parameter, Step, Walk};
