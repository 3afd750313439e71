//! One fit, with every setting given.

pub(crate) mod completion;
pub(crate) mod kernels;
pub(crate) mod tucker;
