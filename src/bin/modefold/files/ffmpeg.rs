//! Video formats other than `.y4m`, piped from and to `ffmpeg` as raw RGB frames.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ndarray::{Array3, ArrayView3};

use super::extras::{Extras, FrameTimes};
use super::ffprobe::Probe;
use super::frame_format::{Format, FrameRange, Size};
use super::kind::extension;
use super::process::{Process, as_file};
use super::yuv;

/// Threads are limited to save memory, since each codec thread buffers frames.
const THREADS: &str = "-threads 2";
/// The ticks in a second of uneven frame times. MPEG-4 has 16 bits for them.
const TICKS: u32 = 60_000;
/// The containers in which each frame has a time of its own.
const TIMED: [&str; 12] = [
    "mp4", "m4v", "mov", "3gp", "mkv", "webm", "ts", "mts", "m2ts", "flv", "nut", "gif",
];
/// A GIF has 256 colours, which are best chosen for each frame.
const OWN_PALETTES: &str =
    "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none";

pub struct Reader {
    process: Process,
    is_grey: bool,
    pub format: Format,
    pub extras: Extras,
}

impl Reader {
    pub fn open(path: &Path, range: FrameRange, size: Option<Size>) -> Result<Self> {
        // The system explains a missing file better than ffmpeg does.
        File::open(path)?;
        // Decoding one frame as y4m gives the size and pixel aspect after any rotation.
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
        let ((mut format, aspect), every_frame_once) =
            probe("-fps_mode passthrough").or_else(|error| {
                if error.to_string().contains("fps_mode") {
                    probe("-vsync passthrough")
                } else {
                    Err(error)
                }
            })?;
        let probe = Probe::of(path, range.end)?;
        format.size = size.unwrap_or(format.size);
        format.rate = probe.rate(range, format.rate);
        format.is_deep = probe.is_deep();
        // ffmpeg's conversion of grey with over 8 bits to RGB is not exact.
        let is_grey = format.is_deep && probe.is_grey();
        let pixels = match (format.is_deep, is_grey) {
            (false, _) => "rgb24",
            (true, false) => "rgb48le",
            (true, true) => "gray16le",
        };
        // Renumbering the frames keeps repeated timestamps from upsetting the output.
        let filters = format!(
            "setpts=N/TB,scale={}:flags=area+accurate_rnd+full_chroma_int",
            format.size
        );
        let process = decode(
            path,
            &format!("{every_frame_once} -vf {filters} -f rawvideo -pix_fmt {pixels}"),
        )?;
        let mut extras = Extras {
            aspect,
            uneven_times: probe
                .uneven_times(range, format.rate)
                .map(|seconds| FrameTimes {
                    seconds,
                    every_frame_once,
                }),
            ..probe.extras()
        };
        extras.sound_source = (range == FrameRange::default() && probe.sound_starts_with_frames())
            .then(|| path.into());
        Ok(Self {
            process,
            is_grey,
            format,
            extras,
        })
    }

    /// The next frame's pixels, row after row.
    pub fn next_frame(&mut self) -> Result<Option<Vec<u16>>> {
        let (copies, width) = (
            if self.is_grey { 3 } else { 1 },
            if self.format.is_deep { 2 } else { 1 },
        );
        let length = self.format.size.width * self.format.size.height * 3 / copies * width;
        let bytes = self.process.read(length as u64)?;
        if bytes.len() < length {
            self.process.wait()?;
            ensure!(bytes.is_empty(), "ffmpeg stopped in the middle of a frame");
            return Ok(None);
        }
        let copied = |&sample| std::iter::repeat_n(u16::from_le_bytes(sample), copies);
        Ok(Some(match self.format.is_deep {
            true => bytes.as_chunks().0.iter().flat_map(copied).collect(),
            false => bytes.into_iter().map(u16::from).collect(),
        }))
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
    /// The frames' own times, if they are kept, and the frames written so far.
    pub times: Option<FrameTimes>,
    count: usize,
}

/// Raw frames have no times, so uneven ones are piped in IVF, the simplest container that gives each its own.
fn ivf_header(size: Size) -> Vec<u8> {
    let sides = [size.width, size.height].map(|side| (side as u16).to_le_bytes());
    let clock = [TICKS, 1, 0, 0].map(u32::to_le_bytes);
    [
        b"DKIF\0\0\x20\0RGB\x18",
        sides.as_flattened(),
        clock.as_flattened(),
    ]
    .concat()
}

impl Writer {
    pub fn new(path: &Path, Format { size, rate, .. }: Format, extras: &Extras) -> Result<Self> {
        // Ordinary players need 4:2:0, which needs even sides.
        let even = Size {
            width: size.width.next_multiple_of(2),
            height: size.height.next_multiple_of(2),
        };
        let colour = to_yuv(extras);
        let h264 = format!("{colour} -c:v libx264 -crf 16 -rc-lookahead 10");
        let (padded, codec) = match extension(path).as_str() {
            "gif" => (size, OWN_PALETTES.into()),
            "mp4" | "m4v" | "mov" | "3gp" => (even, format!("{h264} -movflags +faststart")),
            "mkv" | "ts" | "mts" | "m2ts" => (even, h264),
            "webm" => (even, format!("{colour} -crf 20 -b:v 0")),
            "ogv" => (even, format!("{colour} -q:v 9")),
            _ => (even, format!("{colour} -q:v 2")),
        };
        let (frames, seconds) = (rate.frames, rate.seconds);
        let times = extras
            .uneven_times
            .clone()
            .filter(|_| TIMED.contains(&extension(path).as_str()));
        let mut command = ffmpeg(&match times {
            Some(_) => "-f ivf -c:v rawvideo -i pipe:0".into(),
            None => format!(
                "-f rawvideo -pix_fmt rgb24 -video_size {padded} -framerate {frames}/{seconds} -i pipe:0"
            ),
        });
        if let Some(source) = extras
            .sound_source
            .as_ref()
            .filter(|source| takes_sound_of(path, source))
        {
            // The sound keeps its distance from the first frame. Given exactly the file's start, ffmpeg would
            // move the sound of a .ts or .mpg to time 0, so the offset is a microsecond less.
            command
                .args([
                    "-copyts",
                    "-itsoffset",
                    &format!("{:.6}", 1e-6 - extras.start),
                ])
                .args(["-protocol_whitelist", "file", "-i"])
                .arg(as_file(source));
            command.args(["-map", "0:v", "-map", "1:a:0", "-c:a", "copy"]);
        }
        if let Some(FrameTimes {
            every_frame_once, ..
        }) = times
        {
            command
                .args(format!("{every_frame_once} -enc_time_base:v 1/{TICKS}").split_whitespace());
        }
        command.args(format!("{THREADS} {codec} -y").split_whitespace());
        let process = Process::start(
            command
                .arg(as_file(path))
                .stdin(Stdio::piped())
                .stdout(Stdio::null()),
        )?;
        Ok(Self {
            process,
            padded,
            times,
            count: 0,
        })
    }

    /// Writes one black frame, so that what the container cannot hold is refused before the solve.
    pub fn rehearse(path: &Path, format: Format, extras: &Extras) -> Result<()> {
        let mut writer = Self::new(path, format, extras)?;
        let (frames, seconds) = (format.rate.frames, format.rate.seconds);
        writer
            .write_frame(Array3::zeros((1, 1, 3)).view())
            .and_then(|()| writer.finish())
            .with_context(|| {
                format!(
                    "a trial of {} at {frames}/{seconds} frames a second failed; try .mkv",
                    format.size
                )
            })
    }

    pub fn write_frame(&mut self, frame: ArrayView3<u8>) -> Result<()> {
        let (height, width, _) = frame.dim();
        let length = self.padded.width * self.padded.height * 3;
        let mut pixels = Vec::with_capacity(length);
        if let Some(times) = &self.times {
            if self.count == 0 {
                pixels = ivf_header(self.padded);
            }
            let seconds = times
                .seconds
                .get(self.count)
                .context("the video has more frames than timestamps")?;
            pixels.extend((length as u32).to_le_bytes());
            pixels.extend(((seconds * f64::from(TICKS)).round() as u64).to_le_bytes());
        }
        self.count += 1;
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
        // ffmpeg's error message is more useful than "broken pipe".
        input
            .write_all(&pixels)
            .or_else(|error| self.process.wait().and(Err(error.into())))
    }

    pub fn finish(mut self) -> Result<()> {
        self.process.wait()
    }
}

/// Options that convert by the input's own matrix, and tag the result as the input was.
fn to_yuv(extras: &Extras) -> String {
    let (tag, matrix) = match extras.matrix.as_deref() {
        Some("bt709") => ("bt709", "bt709"),
        Some("bt2020nc") => ("bt2020nc", "bt2020"),
        // Players guess an untagged matrix from the size, so such a clip must stay untagged.
        Some(tag @ ("unknown" | "bt470bg")) => (tag, "bt601"),
        _ => ("smpte170m", "bt601"),
    };
    let [primaries, transfer] =
        [&extras.primaries, &extras.transfer].map(|name| name.as_deref().unwrap_or("unknown"));
    let [wide, high] = extras.aspect.unwrap_or([1, 1]);
    format!(
        "-vf scale=out_color_matrix={matrix}:flags=area+accurate_rnd,format=yuv420p,\
         setparams=colorspace={tag}:color_primaries={primaries}:color_trc={transfer},\
         setsar={wide}/{high}:max=65535"
    )
}

/// Sound is copied, so it needs a container that is sure to take its codec.
fn takes_sound_of(path: &Path, source: &Path) -> bool {
    extension(path) == extension(source)
}

fn ffmpeg(options: &str) -> Command {
    let mut command = Command::new("ffmpeg");
    command
        .args(["-nostdin", "-loglevel", "error", "-filter_threads", "1"])
        .args(options.split_whitespace());
    command
}
