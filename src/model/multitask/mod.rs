//! Multi-task models:
//!
//! `minimise 1/T sum_t 1/m_t sum_i loss(y, <w_t, x>) + lambda Omega(W)`
//!
//! A task's weights are held as `w_t = shared + own_t`. The penalty is on the own parts, and the
//! shared part is absent, free or under a ridge, by model. That covers the models that are written
//! with the mean of the `w_t`, since the best shared part is that mean.
//!
//! Each `Omega` has a file in `methods`. The other files are what several of them share.

pub(crate) mod adapt;
mod check;
mod convex;
mod design;
mod features;
mod indexed_table;
pub(crate) mod kernel;
mod least_squares;
mod method;
mod methods;
mod outputs;
mod row_space;
mod scales;

pub(crate) use design::{Design, Weights};
pub(crate) use features::FeatureMap;
pub(crate) use indexed_table::{IndexedTable, Prepared};
pub use kernel::Kernel;
pub(crate) use kernel::KernelMap;
pub(crate) use method::{
    CONVEX, Entry, Fitting, Solution, TaskMethod, TaskPath, TaskRecipe, TaskSurvey,
};
pub use methods::{MultiTaskParams, Regularizer};
