//! A table with a column for each variable, as a tensor.
//!
//! `reading` infers the schema: the kind of each column, and a layout. `tensor` then builds the
//! tensor of the columns' `variables`, and `fills` turns its completion back into values that the
//! columns can have.

mod calendar;
mod cumulative;
mod deduce;
mod evident;
mod fills;
mod groups;
mod guess;
mod imputed;
mod input;
mod keys;
mod kinds;
mod layout;
mod proposals;
mod reading;
mod remembered;
mod sources;
mod spelling;
mod tensor;
mod times;
mod values;
mod variables;

pub use fills::FilledLabel;
pub(crate) use fills::{Fills, Fitted};
pub(crate) use imputed::Imputed;
pub use input::{AddedRow, Wide};
pub(crate) use reading::Inference;
pub(crate) use remembered::Remembered;
pub(crate) use tensor::Arranged;
