//! One fit, with every setting given.

pub(crate) mod completion;
pub(crate) mod compression;
pub(crate) mod cp;
mod decomposition;
pub(crate) mod multitask;
mod network;
mod recipe;
mod rows;
pub(crate) mod tucker;
mod tuning;

pub(crate) use decomposition::Decomposition;
pub use decomposition::Factors;
pub(crate) use recipe::{Amount, Recipe, Scale, Scaled};
pub(crate) use tuning::{Climb, Family, Ladder, Parameter, Step, Walk};
