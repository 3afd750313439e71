//! The error for a command that was misused.

/// An error for flags that conflict. The command exits with status 2, as it does for clap's errors.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
