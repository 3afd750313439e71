//! The file formats, and atomic writing.

mod atomic;
pub(crate) mod container;
pub(crate) mod packed;

#[cfg(feature = "cli")]
pub use atomic::Draft;
pub(crate) use atomic::write_model;
