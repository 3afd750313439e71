//! Reads text as numbers, dates and labels.

pub(crate) mod dates;
pub(crate) mod labels;
pub(crate) mod number;
pub(crate) mod strings;
