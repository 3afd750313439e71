//! Multi-task models:
//!
//! `minimise 1/T sum_t 1/m_t sum_i loss(y, <w_t, x>) + lambda Omega(W)`
//!
//! A task's weights are held as `w_t = shared + specific_t`. The penalty is on the specific parts, and the
//! shared part is absent, free or under a ridge, by model. That covers the models that are written
//! with the mean of the `w_t`, since the best shared part is that mean.
//!
//! Models in `hierarchy` have no penalty, and learn by likelihood how far their tasks differ. The one in
//! `network` is not linear.
//!
//! Each model has a file in `methods`. The other files are what several of them share.

pub(crate) mod adapt;
mod check;
mod choices;
mod convex;
mod cost;
mod design;
mod error_scale;
mod features;
mod fold;
mod held_out_errors;
mod held_out_rows;
pub(crate) mod hierarchy;
mod indexed_table;
pub(crate) mod kernel;
mod least_squares;
mod method;
mod methods;
pub(crate) mod network;
mod outputs;
mod params;
mod path;
mod resident;
mod row_space;
mod scales;
mod span;
mod spanned_path;
mod sparse_map;
mod sparse_ridge;

pub use choices::{Kernel, Likelihood, Weighting};
pub(crate) use cost::Cost;
pub(crate) use design::{Design, Weights};
pub(crate) use error_scale::{ErrorScale, HeldOutError};
pub(crate) use features::FeatureMap;
pub(crate) use fold::Fold;
pub(crate) use held_out_errors::HeldOutErrors;
pub(crate) use held_out_rows::HeldOutRows;
pub(crate) use indexed_table::{IndexedTable, Prepared};
pub(crate) use kernel::KernelMap;
pub(crate) use method::{CONVEX, Fitter, PenalisedMethod, SearchSize, TaskMethod};
pub use params::{MultiTaskParams, Regularizer, TaskPart};
pub(crate) use params::{TaskRecipe, TaskSurvey};
pub(crate) use path::{Solution, TaskPath, TaskProblem};
pub(crate) use spanned_path::Fitting;
