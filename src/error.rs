//! The one error type.

use std::fmt::Display;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Not converging is no error: see [`Status`](crate::Status).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is outside its range.
    #[error("{name} is {value}, but must be {allowed}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The setting's name.
        name: &'static str,
        /// What was given.
        value: String,
        /// What is allowed.
        allowed: String,
    },
    /// The data cannot be fitted. The text names the cause and the place.
    #[error("{0}")]
    #[non_exhaustive]
    InvalidData(String),
    /// The job needs more memory than the machine, the cgroup or `ulimit` allows.
    #[error(
        "{what} needs about {:.2} GB of memory, and this process may use {:.2} GB",
        needed / 1e9, available / 1e9
    )]
    #[non_exhaustive]
    TooLarge {
        /// The job, with its size.
        what: String,
        /// The estimate in bytes, with what the process holds already.
        needed: f64,
        /// The limit, in bytes.
        available: f64,
    },
    /// A GPU was asked for and none can be opened.
    #[error("no GPU: {0}")]
    #[non_exhaustive]
    NoGpu(String),
    /// The GPU was lost, or cannot hold the job.
    #[error("the GPU failed: {0}")]
    #[non_exhaustive]
    Gpu(String),
    /// The arithmetic overflowed or a decomposition broke down.
    #[error("numerical failure: {0}")]
    #[non_exhaustive]
    Numerical(String),
    /// A model or compressed file is damaged, foreign or from a later release.
    #[error("{0}")]
    #[non_exhaustive]
    Format(String),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn argument(name: &'static str, value: impl Display, allowed: impl Display) -> Self {
        Self::InvalidArgument {
            name,
            value: value.to_string(),
            allowed: allowed.to_string(),
        }
    }

    pub(crate) fn data(cause: impl Display) -> Self {
        Self::InvalidData(cause.to_string())
    }
}

/// Checks an optional setting, which must be finite and pass `holds`.
pub(crate) fn require(
    name: &'static str,
    value: Option<f64>,
    allowed: &str,
    holds: impl Fn(f64) -> bool,
) -> Result<()> {
    match value {
        Some(value) if !(value.is_finite() && holds(value)) => {
            Err(Error::argument(name, value, allowed))
        }
        _ => Ok(()),
    }
}

pub(crate) fn require_positive(name: &'static str, value: Option<f64>) -> Result<()> {
    require(name, value, "above 0", |value| value > 0.0)
}

pub(crate) fn require_non_negative(name: &'static str, value: Option<f64>) -> Result<()> {
    require(name, value, "0 or more", |value| value >= 0.0)
}

pub(crate) fn require_probability(name: &'static str, value: Option<f64>) -> Result<()> {
    require(name, value, "above 0 and below 1", |p| p > 0.0 && p < 1.0)
}

#[cfg(test)]
#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(expected), "{message}");
}
