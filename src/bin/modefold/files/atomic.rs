//! Atomic, buffered file output, with errors that name the file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use modefold::internal::Draft;

use super::kind::is_workbook;
use crate::usage::Usage;

/// Writes `path` through `fill`. If that fails, an earlier file of the name is left as it was.
pub fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let attempt = || -> Result<()> {
        let draft = Draft::new(path)?;
        let mut out = BufWriter::with_capacity(1 << 16, draft.file());
        fill(&mut out)?;
        out.flush()?;
        drop(out);
        Ok(draft.publish()?)
    };
    attempt().with_context(|| cannot_write(path))
}

/// Fails now, rather than after a long solve, if an output cannot be written, or would replace an
/// input or another output.
pub fn check_outputs<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let mut taken: Vec<PathBuf> = inputs
        .into_iter()
        .flat_map(|path| path.canonicalize())
        .collect();
    for path in outputs {
        ensure!(!path.is_dir(), "{}: it is a folder", cannot_write(path));
        if is_workbook(path) {
            bail!(Usage(format!(
                "{}: workbooks are only read; name a .csv file",
                cannot_write(path)
            )));
        }
        let draft = Draft::new(path).with_context(|| cannot_write(path))?;
        if taken.contains(&draft.destination) {
            bail!(Usage(format!(
                "{} is also an input or another output; name a new file",
                path.display()
            )));
        }
        taken.push(draft.destination.clone());
    }
    Ok(())
}

pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

#[cfg(test)]
mod tests {
    use std::fs;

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
