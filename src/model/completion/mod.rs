//! Completion by a penalty on the estimate:
//!
//! `minimise 1/2 sum over observations (y - c - W[cell] - S[cell])^2 + lambda (Omega(W) + mu |S|_1)`
//!
//! `S` is present in a robust fit only, and `lambda = 0` means matching each cell's mean. Each
//! `Omega` has a file in `methods`. The other files are what several of them share.

mod admm_path;
mod blend;
mod cells;
mod check;
mod cosine;
mod cost;
mod extent;
mod guess;
pub(crate) mod imputation;
mod ladders;
mod learned;
mod method;
pub(super) mod methods;
mod moment;
mod parameters;
mod params;
mod places;
mod slices;
mod structure;
mod unfoldings;
mod units;

pub(crate) use blend::PartWeights;
pub(crate) use cost::Cost;
pub(crate) use extent::Extent;
pub(crate) use ladders::{outlier_weights, shrinkages};
pub(crate) use method::{
    Asked, Completing, CompletionMethod, CompletionPath, CompletionRecipe, Estimate, Preprocessing,
    TensorSurvey, admit_dense,
};
pub(crate) use parameters::Learned;
pub(crate) use params::Exception;
pub use params::{CompletionParams, Part, Penalty};
pub(crate) use structure::Structure;
pub(crate) use units::{MU, Units};
