//! What users call. Everything public here is re-exported at the crate's root.

mod adapt;
pub mod bench;
pub mod bounds;
mod check;
mod completed;
mod completion;
mod compression;
mod control;
mod cp_model;
pub(crate) mod device;
mod device_array;
mod factored;
mod files;
mod filled_table;
mod final_fit;
mod imputer;
#[cfg(any(feature = "cli", feature = "python"))]
pub(crate) mod long_integers;
mod model;
mod multitask;
pub(crate) mod operands;
pub mod ops;
mod predictions;
mod report;
mod score;
mod settings;
mod windows;

pub use check::Check;
pub use completed::{Completed, DeviceCompleted};
pub use completion::Completion;
pub use compression::{Compressed, Compression, CompressionReport, Decompressed, decompress};
pub use control::Control;
pub use cp_model::CpModel;
pub use device::{Adapter, Device};
pub use device_array::DeviceArray;
pub use factored::{Factored, Predicted};
pub use filled_table::FilledTable;
pub use imputer::Imputer;
pub use model::{Cluster, Curve, Direction, Effect, Model, SharedWeight, TaskWeights, Variance};
pub use multitask::MultiTask;
pub use predictions::Predictions;
pub use report::{DeviceInfo, Report, Transfers};
pub use score::{Score, Scorer};
pub use windows::{Frame, Windows};
