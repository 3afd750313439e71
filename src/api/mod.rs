//! What users call. Everything public here is re-exported at the crate's root.

mod completed;
mod completion;
mod control;
mod device;
mod factored;
pub mod ops;
mod report;

pub use completed::Completed;
pub use completion::Completion;
pub use device::{Adapter, Device};
pub use factored::{Factored, Predicted};
pub use report::{DeviceInfo, DeviceKind, Report, Transfers};
