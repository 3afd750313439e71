//! A table with a column for each variable, as a tensor.

mod indicators;
mod input;
mod keys;
mod reading;
mod spelling;
mod tensor;
mod times;

pub use input::{AddedRow, Wide};
pub(crate) use tensor::Arranged;
