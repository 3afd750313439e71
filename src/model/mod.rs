//! One fit, with every setting given.

mod amount;
pub(crate) mod completion;
pub(crate) mod compression;
pub(crate) mod multitask;
pub(crate) mod quantised;
pub(crate) mod tucker;

pub(crate) use amount::Amount;
