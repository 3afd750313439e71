//! Runs ffmpeg's programs.

use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Result, anyhow};

const LOG_LINES_SHOWN: usize = 4;

/// With this prefix, no name is taken for an option or a protocol.
pub fn as_file(path: &Path) -> OsString {
    let mut name = OsString::from("file:");
    name.push(path);
    name
}

/// A running program, which is stopped when dropped.
pub struct Process {
    pub child: Child,
    /// The program's stderr goes to a file, since an unread pipe would fill and block.
    log: File,
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let (log, program) = (
            tempfile::tempfile()?,
            command.get_program().display().to_string(),
        );
        // A separate process group keeps Ctrl-C from the child, which ends when its pipe closes.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        let child = command.stderr(log.try_clone()?).spawn().map_err(|error| {
            match error.kind() {
                ErrorKind::NotFound => anyhow!(
                    "this format needs {program}, which is not on PATH; install ffmpeg, or use .y4m"
                ),
                _ => anyhow!("cannot start {program}: {error}"),
            }
        })?;
        Ok(Self { child, log })
    }

    /// Reads `limit` bytes of the program's output, or fewer at its end.
    pub fn read(&mut self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(output) = &mut self.child.stdout {
            output.take(limit).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Closes ffmpeg's input and waits for it to succeed.
    pub fn wait(&mut self) -> Result<()> {
        let status = self.child.wait()?;
        if status.success() {
            return Ok(());
        }
        let mut log = Vec::new();
        self.log.rewind()?;
        self.log.read_to_end(&mut log)?;
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log.lines().collect();
        Err(anyhow!(
            "ffmpeg failed ({status}): {}",
            lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("; ")
        ))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::assert_fails;
    use super::*;

    #[test]
    fn names_stay_file_names() {
        assert_eq!(as_file("-y.mp4".as_ref()), "file:-y.mp4");
        assert_eq!(as_file("concat:a.mp4".as_ref()), "file:concat:a.mp4");
    }

    #[test]
    fn a_missing_program_names_the_fix() {
        assert_fails(
            Process::start(&mut Command::new("modefold-absent-program")),
            "not on PATH; install ffmpeg",
        );
    }
}
