//! The files that the command reads and writes, as plain data and `ndarray` arrays.

pub mod atomic;
pub mod cells;
pub mod csv_writer;
pub mod extras;
mod ffmpeg;
mod ffprobe;
pub mod frame_format;
pub mod grid;
mod guard;
mod header;
pub mod kind;
mod layout;
pub mod levels;
pub mod npy;
mod npy_header;
mod npy_type;
mod numeric_column;
pub mod picture;
mod process;
pub mod retype;
pub mod table;
mod table_file;
#[cfg(test)]
mod testing;
pub mod video;
mod workbook;
mod yuv;
