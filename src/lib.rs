//! Tensor completion, multi-task learning and Tucker compression, on the GPU or the CPU.
//!
//! | To | Use |
//! |---|---|
//! | fill in a tensor from some of its entries | [`Completion`] |
//! | fill in a table of series, or of independent rows | [`Completion::fit_table`], [`Imputer`] |
//! | read the components of a tensor with gaps | [`Completion::factors`], [`ops::cp`] |
//! | learn many small, related tasks together | [`MultiTask`] |
//! | store an array within an error bound | [`Compression`] |
//! | turn columns of labels and timestamps into a tensor's modes | [`table`] |
//! | fill in a stream of frames too long for memory | [`Windows`] |
//! | run a batched product, unfolding, solve, SVD or prox | [`ops`] |
//! | chain those without leaving the GPU | [`DeviceArray`] |
//! | choose the hardware | [`Device`] |
//!
//! Arrays are those of the re-exported [`ndarray`] 0.17, in any layout. The library prints nothing and does not panic on input.
//! Settings that are left out are chosen by validation, and every fit returns a [`Report`].
//!
//! # Features
//!
//! `gpu` (default) builds the WGSL backend, and `cli` (default) the command. `unstable-wgpu` adds
//! `Device::from_wgpu` and the buffers of device arrays, and re-exports wgpu; it is the one part that may break between releases.

#![warn(missing_docs)]
#![deny(unsafe_code)]

mod api;
mod backend;
mod data;
mod error;
mod io;
mod memory;
mod model;
mod penalty;
#[cfg(feature = "python")]
mod python;
mod select;
mod solver;
pub mod table;
mod text;

pub use ndarray;
#[cfg(feature = "unstable-wgpu")]
pub use wgpu;

pub use crate::api::*;
pub use crate::backend::{DeviceKind, Precision, Timings};
pub use crate::data::{
    Center, ColumnSchema, Element, GapKind, Kind, Layout, Loss, Metric, Observations, Real, Schema,
    Tasks, Transform,
};
pub use crate::error::{Error, Result};
pub use crate::model::Factors;
pub use crate::model::completion::{CompletionParams, Part, Penalty};
pub use crate::model::cp::{Cp, Soundness};
pub use crate::model::multitask::{
    Kernel, Likelihood, MultiTaskParams, Regularizer, TaskPart, Weighting,
};
pub use crate::model::tucker::Tucker;
pub use crate::select::completion::ExpectedErrors;
pub use crate::select::multitask::LatestError;
pub use crate::select::{Candidate, Effort};
pub use crate::solver::{Iteration, Stage, Status};

/// Plumbing that the command shares with the library. It is no part of the API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internal {
    pub use crate::api::device::compiled_shaders;
    pub use crate::api::long_integers::LongIntegers;
    pub use crate::data::{Term, is_named, trusted};
    pub use crate::io::Draft;
    pub use crate::text::dates::{as_date, may_be_moment};
    pub use crate::text::number::has_leading_zero;
    pub use crate::text::strings::{composed, folded, quoted};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
