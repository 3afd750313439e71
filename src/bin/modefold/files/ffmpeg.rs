//! Any other video container, as raw RGB frames piped from and to `ffmpeg`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use ndarray::ArrayView3;

use super::frame_format::{Format, Size};
use super::kind::extension;
use super::yuv;

/// Each thread of a codec holds frames of its own.
const THREADS: &str = "-threads 2";
const RAW_RGB: &str = "-f rawvideo -pix_fmt rgb24";
const LOG_LINES_SHOWN: usize = 4;

pub struct Reader {
    process: Process,
    pub format: Format,
}

impl Reader {
    pub fn open(path: &Path, size: Option<Size>) -> Result<Self> {
        // The system explains a missing file better than ffmpeg does.
        File::open(path)?;
        // One frame as y4m tells the rate, and the size after any rotation, without ffprobe.
        let probe = |every_frame_once: &'static str| {
            let mut process = decode(
                path,
                &format!("{every_frame_once} -frames:v 1 -pix_fmt gray -f yuv4mpegpipe"),
            )?;
            let stream = process.read(u64::MAX)?;
            process.wait()?;
            ensure!(!stream.is_empty(), "it has no frames");
            Ok((yuv::format_in_header(&stream)?, every_frame_once))
        };
        // The option was renamed in ffmpeg 5.1.
        let (mut format, every_frame_once) = probe("-fps_mode passthrough").or_else(|error| {
            if error.to_string().contains("fps_mode") {
                probe("-vsync passthrough")
            } else {
                Err(error)
            }
        })?;
        format.size = size.unwrap_or(format.size);
        // Renumbering the frames keeps repeated timestamps from upsetting the output.
        let filters = format!(
            "setpts=N/TB,scale={}:flags=area+accurate_rnd+full_chroma_int",
            format.size
        );
        let process = decode(path, &format!("{every_frame_once} -vf {filters} {RAW_RGB}"))?;
        Ok(Self { process, format })
    }

    /// The next frame's pixels, row after row.
    pub fn next_frame(&mut self) -> Result<Option<Vec<u8>>> {
        let length = self.format.size.width * self.format.size.height * 3;
        let pixels = self.process.read(length as u64)?;
        if pixels.len() == length {
            return Ok(Some(pixels));
        }
        self.process.wait()?;
        ensure!(pixels.is_empty(), "ffmpeg stopped in the middle of a frame");
        Ok(None)
    }
}

fn decode(path: &Path, output_options: &str) -> Result<Process> {
    // `-xerror` makes a damaged file fail, where it would otherwise just end early.
    let mut command = ffmpeg(&format!("-xerror {THREADS} -protocol_whitelist file -i"));
    command
        .arg(as_file(path))
        .args(["-map", "0:v:0", "-threads", "1"]);
    command
        .args(output_options.split_whitespace())
        .arg("pipe:1");
    Process::start(command.stdin(Stdio::null()).stdout(Stdio::piped()))
}

pub struct Writer {
    process: Process,
    padded: Size,
}

impl Writer {
    pub fn new(path: &Path, Format { size, rate }: Format) -> Result<Self> {
        // Ordinary players need 4:2:0, which needs even sides.
        let even = Size {
            width: size.width.next_multiple_of(2),
            height: size.height.next_multiple_of(2),
        };
        let colour = "-pix_fmt yuv420p -sws_flags area+accurate_rnd -colorspace smpte170m";
        let h264 = format!("{colour} -c:v libx264 -crf 16 -rc-lookahead 10");
        let (padded, codec) = match extension(path).as_str() {
            "gif" => (size, String::new()),
            "mp4" | "m4v" | "mov" | "3gp" => (even, format!("{h264} -movflags +faststart")),
            "mkv" | "ts" | "mts" | "m2ts" => (even, h264),
            "webm" => (even, format!("{colour} -crf 20 -b:v 0")),
            "ogv" => (even, format!("{colour} -q:v 9")),
            _ => (even, format!("{colour} -q:v 2")),
        };
        let (frames, seconds) = (rate.frames, rate.seconds);
        let mut command = ffmpeg(&format!(
            "{RAW_RGB} -video_size {padded} -framerate {frames}/{seconds} -i pipe:0 {THREADS} {codec} -y"
        ));
        let process = Process::start(
            command
                .arg(as_file(path))
                .stdin(Stdio::piped())
                .stdout(Stdio::null()),
        )?;
        Ok(Self { process, padded })
    }

    pub fn write_frame(&mut self, frame: ArrayView3<u8>) -> Result<()> {
        let (height, width, _) = frame.dim();
        let mut pixels = Vec::with_capacity(self.padded.width * self.padded.height * 3);
        for row in 0..self.padded.height {
            for column in 0..self.padded.width {
                pixels.extend(
                    [0, 1, 2].map(|channel| {
                        frame[[row.min(height - 1), column.min(width - 1), channel]]
                    }),
                );
            }
        }
        let input = self
            .process
            .child
            .stdin
            .as_mut()
            .context("ffmpeg has stopped")?;
        // A broken pipe says less than ffmpeg's own last words.
        input
            .write_all(&pixels)
            .or_else(|error| self.process.wait().and(Err(error.into())))
    }

    pub fn finish(mut self) -> Result<()> {
        self.process.wait()
    }
}

fn ffmpeg(options: &str) -> Command {
    let mut command = Command::new("ffmpeg");
    command
        .args(["-nostdin", "-loglevel", "error", "-filter_threads", "1"])
        .args(options.split_whitespace());
    // Ctrl-C is ours to handle. ffmpeg ends when its pipe closes.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command
}

/// With this prefix, no name is taken for an option or a protocol.
fn as_file(path: &Path) -> OsString {
    let mut name = OsString::from("file:");
    name.push(path);
    name
}

/// A running ffmpeg, which is stopped when dropped.
struct Process {
    child: Child,
    /// A file, since a pipe that nobody reads would fill and block.
    log: File,
}

impl Process {
    fn start(command: &mut Command) -> Result<Self> {
        let log = tempfile::tempfile()?;
        let child =
            command
                .stderr(log.try_clone()?)
                .spawn()
                .map_err(|error| match error.kind() {
                    ErrorKind::NotFound => anyhow!(
                        "this format needs ffmpeg, which is not on PATH; install it, or use .y4m"
                    ),
                    _ => anyhow!("cannot start ffmpeg: {error}"),
                })?;
        Ok(Self { child, log })
    }

    /// Fewer than `limit` bytes only at the end of the output.
    fn read(&mut self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(output) = &mut self.child.stdout {
            output.take(limit).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Closes ffmpeg's input and waits for it to succeed.
    fn wait(&mut self) -> Result<()> {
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
            "not on PATH; install it",
        );
    }
}
