//! Chooses the settings that were left out, by validation.
//!
//! `halving` decides which candidate to spend on next, and `search` climbs the ladders of settings
//! that a method declares. `completion` and `multitask` each bring a portfolio, folds and a score.

mod blend;
mod choice;
pub(crate) mod completion;
mod constants;
pub(crate) mod faults;
mod halving;
mod held_out;
pub(crate) mod intervals;
mod job;
pub(crate) mod multitask;
mod search;

pub use self::choice::Candidate;
pub(crate) use self::choice::Choice;
pub use self::job::Effort;
pub(crate) use self::job::Job;
