//! The product's tests, in one binary so that it is linked once.

mod auto;
mod bounds;
mod command;
mod completion;
mod completion_inputs;
mod compression;
mod covariance;
mod formats;
mod intervals;
mod kernels;
mod methods;
mod multitask;
mod multitask_inputs;
mod ops;
mod properties;
mod real_data;
mod reference;
mod richer_models;
mod smooth;
mod solve;
mod support;
mod tables;
mod transfers;
mod wide;
mod windows;
