//! From columns of labels and timestamps to the modes of a tensor: [`Cells`] for a table with a row
//! for each cell, and [`Wide`] for one with a column for each variable.
//!
//! One set of rules says which labels are the same, here and in [`Tasks`](crate::Tasks): numbers
//! that differ only by `.0` or `.00` (`7` and `7.0`, but not `007`), unambiguous spellings of one
//! date or time, and texts that differ only in Unicode composition. A mode must order its dates, so
//! there the other labels also decide what `01/02/2024` means. A label keeps its first spelling,
//! and spaces around it count.
//!
//! ```
//! use modefold::Observations;
//! use modefold::ndarray::array;
//! use modefold::table::{Cells, Column};
//!
//! let site = Column::new("site", ["D10", "D2", "D2"]);
//! let when = Column::new("when", ["2024-01-31 09:00", "2024-01-31 11:00", "1 Feb 2024 9:00"]);
//! let cells = Cells::in_time(&[site], &when, "1h".parse()?)?;
//! assert_eq!(cells.shape(), [2, 2, 3]);
//! assert_eq!(cells.modes()[0].1, ["D2", "D10"]);
//!
//! let seen = Observations::from_cells(&cells.shape(), cells.indices(), array![4.0, 6.0, 5.0].view())?;
//! let seen = seen.with_labels(cells.modes().to_vec());
//! # Ok::<(), modefold::Error>(())
//! ```

mod cells;
mod column;
mod every;
mod grid;
mod offsets;
mod side;
mod slots;
mod wide;

pub use crate::text::number::{DecimalMark, parse_number};
pub use cells::Cells;
pub use column::Column;
pub use every::Every;
pub use side::Side;
pub(crate) use side::places;
pub use wide::{AddedRow, FilledLabel, Wide};
pub(crate) use wide::{Arranged, Fills, Fitted, Imputed, Inference, Remembered};
