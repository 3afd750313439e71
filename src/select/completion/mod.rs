//! Chooses what a completion's settings leave open, and measures how wrong its fills will be.
//!
//! `choose` has the steps in order. A named penalty takes the same ones, as a portfolio of one.

mod choose;
mod components;
mod depths;
mod evaluation;
pub(super) mod folds;
mod gap_counts;
mod guarantee;
mod network;
mod plan;
mod portfolio;
mod preprocessing;
mod profile;
pub(super) mod sample;
mod standings;
pub(super) mod study;
mod target;
mod tuning;

pub(crate) use self::choose::{for_whole_tensor, plan, unvalidated};
pub use self::gap_counts::ExpectedErrors;
pub(crate) use self::plan::Plan;
pub(super) use self::profile::DataProfile;
pub(crate) use self::target::Target;
