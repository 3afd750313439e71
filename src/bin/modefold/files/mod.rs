//! The files that the command reads and writes, as plain data and `ndarray` arrays.

pub mod atomic;
pub mod cells;
pub mod csv_writer;
mod dates;
pub mod element;
mod ffmpeg;
pub mod grid;
mod guard;
pub mod kind;
pub mod labels;
mod layout;
mod lookalikes;
pub mod npy;
mod npy_header;
mod number;
mod numeric_column;
pub mod picture;
pub mod table;
#[cfg(test)]
mod testing;
pub mod timeline;
pub mod video;
mod yuv;
