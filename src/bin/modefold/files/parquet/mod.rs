//! Parquet files. One is read as the CSV of its flat columns, and written from a CSV and the file that it came from.

mod metadata;
mod read;
mod value;
mod write;

pub use self::read::{as_csv, refuse_nested};
pub use self::write::write;
