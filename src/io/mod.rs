//! The files that the library reads and writes.

mod atomic;
mod container;
mod cp;
mod factored;
mod hierarchy;
mod imputer;
mod model;
pub(crate) mod packed;

#[cfg(feature = "cli")]
pub use atomic::Draft;
