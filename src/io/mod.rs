//! The files that the library reads and writes.

mod container;
mod factored;
mod model;
pub(crate) mod packed;

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::error::Result;

/// Writes a file whole or not at all.
fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    // A rename would replace a symbolic link, not the file that it names.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), |name| {
        File::create_new(name)
    })?;
    if let Ok(earlier) = path.metadata() {
        if !earlier.is_file() || earlier.permissions().readonly() {
            return Err(std::io::Error::other("it is read-only, or not a regular file").into());
        }
        // Some file systems have no permissions to keep.
        file.as_file().set_permissions(earlier.permissions()).ok();
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}
