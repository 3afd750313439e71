//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{Error, ErrorKind, Result, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A temporary file beside its destination, which is removed unless it is published.
pub struct Draft {
    temporary: NamedTempFile,
    destination: PathBuf,
}

impl Draft {
    /// The one name of the file that a draft of `path` would become, whatever links lead there.
    pub fn destination(path: &Path) -> Result<PathBuf> {
        // A rename would replace a symbolic link, not the file that it names.
        path.canonicalize().or_else(|_| {
            let path = std::path::absolute(path)?;
            let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
            match folder
                .filter(|folder| folder.is_dir())
                .zip(path.file_name())
            {
                Some((folder, name)) => Ok(folder.join(name)),
                None => Err(Error::new(ErrorKind::NotFound, "its folder does not exist")),
            }
        })
    }

    /// Fails unless the destination can be replaced.
    pub fn new(path: &Path) -> Result<Self> {
        let destination = Self::destination(path)?;
        let earlier = fs::metadata(&destination).ok();
        match &earlier {
            Some(earlier) if !earlier.is_file() => {
                return Err(Error::other("it is not a regular file"));
            }
            Some(earlier) if earlier.permissions().readonly() => {
                return Err(Error::other("it is read-only"));
            }
            _ => {}
        }
        let folder = destination.parent().expect("a file is in a folder");
        // ffmpeg picks the container by extension. `create_new` gives the usual permissions,
        // where tempfile's own would be private.
        let temporary = tempfile::Builder::new()
            .prefix(".modefold-")
            .suffix(&format!(
                ".{}",
                path.extension().unwrap_or_default().display()
            ))
            .make_in(folder, |name| File::create_new(name))?;
        if let Some(earlier) = earlier {
            // Some file systems have no permissions to keep.
            temporary
                .as_file()
                .set_permissions(earlier.permissions())
                .ok();
        }
        Ok(Self {
            temporary,
            destination,
        })
    }

    /// The temporary file.
    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Its path, for another program to write to.
    #[cfg(feature = "cli")]
    pub fn path(&self) -> &Path {
        self.temporary.path()
    }

    /// Puts it in its destination's place.
    pub fn publish(self) -> Result<()> {
        self.temporary.persist(&self.destination)?;
        Ok(())
    }
}

/// A model may replace the only copy of another, so it is on the disk before it does.
pub(super) fn write_model(path: &Path, bytes: &[u8]) -> crate::Result<()> {
    let draft = Draft::new(path)?;
    draft.file().write_all(bytes)?;
    draft.file().sync_all()?;
    Ok(draft.publish()?)
}
