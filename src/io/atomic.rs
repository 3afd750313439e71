//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{Error, ErrorKind, Result, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

/// The folders of the drafts that are being written.
static OPEN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The finished drafts that wait to appear together, if that was asked for.
static HELD: Mutex<Option<Vec<Draft>>> = Mutex::new(None);

fn held_drafts() -> MutexGuard<'static, Option<Vec<Draft>>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open_drafts() -> MutexGuard<'static, Vec<PathBuf>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A temporary file beside its destination, which is removed unless it is published.
pub struct Draft {
    file: File,
    path: PathBuf,
    /// Removing the folder stops another program, such as ffmpeg, from creating the file again.
    folder: TempDir,
    /// The canonical path of the file that it will become.
    pub destination: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        let mut open = open_drafts();
        fs::remove_dir_all(&self.folder).ok();
        open.retain(|folder| folder != self.folder.path());
    }
}

impl Draft {
    /// The canonical path of the file that a draft of `path` would become, with links resolved.
    fn destination(path: &Path) -> Result<PathBuf> {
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
        let beside = destination.parent().expect("a file is in a folder");
        let mut open = open_drafts();
        let folder = TempDir::with_prefix_in(".modefold-", beside)?;
        // ffmpeg picks the container by extension.
        let path = folder
            .path()
            .join("draft")
            .with_extension(path.extension().unwrap_or_default());
        let file = File::create_new(&path)?;
        if let Some(earlier) = earlier {
            // Some file systems have no permissions to keep.
            file.set_permissions(earlier.permissions()).ok();
        }
        open.push(folder.path().to_owned());
        Ok(Self {
            file,
            path,
            folder,
            destination,
        })
    }

    /// The temporary file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Its path, for another program to write to.
    #[cfg(feature = "cli")]
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts it in its destination's place, at once unless drafts are being held.
    pub fn publish(self) -> Result<()> {
        if let Some(held) = &mut *held_drafts() {
            held.push(self);
            return Ok(());
        }
        let _open = open_drafts();
        fs::rename(&self.path, &self.destination)
    }

    /// From now on, drafts wait for [`Self::publish_held`].
    #[cfg(feature = "cli")]
    pub fn hold() {
        *held_drafts() = Some(Vec::new());
    }

    /// Publishes the drafts that wait. The files at `superseded` are removed, unless they are among them.
    #[cfg(feature = "cli")]
    pub fn publish_held(superseded: &[PathBuf]) -> Result<()> {
        let held = held_drafts().take().unwrap_or_default();
        // No signal ends the process between two of these steps.
        let _open = open_drafts();
        for stale in superseded.iter().flat_map(|path| path.canonicalize()) {
            if held.iter().all(|draft| draft.destination != stale) {
                fs::remove_file(stale)?;
            }
        }
        let mut drafts = held.iter();
        drafts.try_for_each(|draft| fs::rename(&draft.path, &draft.destination))
    }

    /// Removes every draft, and blocks the threads that hold one while `end` exits the process.
    #[cfg(feature = "cli")]
    pub fn abandon_all(end: impl FnOnce()) {
        let open = open_drafts();
        open.iter()
            .for_each(|folder| _ = fs::remove_dir_all(folder));
        end();
    }
}

/// Syncs the file before renaming it, since it may replace the only copy of another model.
pub(crate) fn write_model(path: &Path, bytes: &[u8]) -> crate::Result<()> {
    let draft = Draft::new(path)?;
    draft.file().write_all(bytes)?;
    draft.file().sync_all()?;
    Ok(draft.publish()?)
}
