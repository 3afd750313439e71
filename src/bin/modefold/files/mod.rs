//! The files that the command reads and writes, as plain data and `ndarray` arrays.

pub mod atomic;
pub mod cells;
pub mod csv_writer;
pub mod extras;
mod ffmpeg;
mod ffprobe;
pub mod frame_format;
pub mod grid;
pub mod guard;
mod header;
pub mod kind;
mod layout;
pub mod levels;
mod missing;
pub mod notices;
pub mod npy;
mod npy_header;
mod npy_type;
mod numeric_column;
#[cfg(feature = "parquet")]
mod parquet;
pub mod picture;
mod process;
pub mod retype;
pub mod source;
pub mod table;
mod table_file;
#[cfg(test)]
mod testing;
pub mod video;
mod workbook;
mod yuv;
