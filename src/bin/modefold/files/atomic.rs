//! Output that appears whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::kind::extension;

/// Writes `path` through `fill`. If that fails, an earlier file of the name is left as it was.
pub fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let draft = Draft::new(path)?;
    let mut out = BufWriter::with_capacity(1 << 16, draft.file());
    fill(&mut out)
        .and_then(|()| Ok(out.flush()?))
        .with_context(|| cannot_write(path))?;
    drop(out);
    draft.publish()
}

/// A temporary file beside its destination, which is removed unless it is published.
pub(super) struct Draft {
    temporary: NamedTempFile,
    destination: PathBuf,
}

impl Draft {
    pub fn new(path: &Path) -> Result<Self> {
        // A rename would replace a symbolic link, not the file that it names.
        let destination = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let earlier = fs::metadata(&destination).ok();
        ensure!(
            earlier.as_ref().is_none_or(fs::Metadata::is_file),
            "{}: it is not a regular file",
            cannot_write(path)
        );
        let folder = destination.parent().filter(|folder| folder.is_dir());
        let folder =
            folder.with_context(|| format!("{}: its folder does not exist", cannot_write(path)))?;
        // ffmpeg picks the container by extension. `create_new` gives the usual permissions,
        // where tempfile's own would be private.
        let temporary = tempfile::Builder::new()
            .prefix(".modefold-")
            .suffix(&format!(".{}", extension(path)))
            .make_in(folder, |name| File::create_new(name))
            .with_context(|| cannot_write(path))?;
        if let Some(earlier) = earlier {
            ensure!(
                !earlier.permissions().readonly(),
                "{}: it is read-only",
                cannot_write(path)
            );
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

    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    pub fn path(&self) -> &Path {
        self.temporary.path()
    }

    pub fn publish(self) -> Result<()> {
        let renamed = self.temporary.persist(&self.destination);
        renamed
            .map(drop)
            .map_err(|failure| failure.error)
            .with_context(|| cannot_write(&self.destination))
    }
}

pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Scratch, assert_fails};
    use super::*;

    #[test]
    fn a_failure_keeps_the_earlier_file_and_leaves_no_other() {
        let scratch = Scratch::new();
        let path = scratch.file("out.csv", "earlier");
        let result = write(&path, |out| {
            out.write_all(b"half")?;
            anyhow::bail!("disk full")
        });
        assert_fails(result, "out.csv: disk full");
        assert_eq!(fs::read_to_string(path).unwrap(), "earlier");
        assert_eq!(scratch.file_count(), 1);
        assert_fails(
            write(&scratch.path("no/out.csv"), |_| Ok(())),
            "folder does not exist",
        );
    }

    #[test]
    fn output_has_the_permissions_of_any_new_file() {
        let scratch = Scratch::new();
        write(&scratch.path("ours"), |out| Ok(out.write_all(b"whole")?)).unwrap();
        let permissions = |path| fs::metadata(path).unwrap().permissions();
        assert_eq!(
            permissions(scratch.path("ours")),
            permissions(scratch.file("plain", ""))
        );
        assert_eq!(fs::read(scratch.path("ours")).unwrap(), b"whole");
    }
}
