//! Iterations, written once for both backends. They know nothing of files or of units.

mod accelerated;
mod admm;
mod control;
mod coupling;
mod linear;
mod meter;
mod problem;
mod residuals;
mod schedule;

pub(crate) use accelerated::accelerate;
pub(crate) use admm::Admm;
pub use control::{Iteration, Stage, Status};
pub(crate) use control::{Limits, Observer, Run, Stopping, Watch};
pub(crate) use coupling::Coupling;
pub(crate) use linear::{Allowance, Operator, STEPS_AN_ITERATION, descend, inner_product};
pub(crate) use problem::{Block, Blocks, Problem, Term, Update};
pub(crate) use schedule::Schedule;
