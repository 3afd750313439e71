//! What `ffprobe` knows of a video: when its frames are shown, their depth, and its other tracks.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::extras::{Extras, aspect};
use super::frame_format::{FrameRange, FrameRate};
use super::process::{Process, as_file};

const STREAM_ENTRIES: &str = "stream_tags=alpha_mode:stream=codec_name,codec_type,pix_fmt,time_base,start_time,field_order,sample_aspect_ratio,color_space,color_primaries,color_transfer";
/// A frame is stored at most this many places from its position in display order.
const REORDERING: usize = 32;
/// Sound can lead the frames by this many seconds without being noticed.
const LIP_SYNC: f64 = 0.1;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Probe {
    streams: Vec<Stream>,
    pixel_formats: Vec<PixelFormat>,
    packets: Vec<Packet>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stream {
    codec_name: String,
    codec_type: String,
    /// WebM tells of its transparency only here.
    tags: HashMap<String, String>,
    pix_fmt: String,
    time_base: String,
    start_time: String,
    field_order: String,
    sample_aspect_ratio: String,
    color_space: Option<String>,
    color_primaries: Option<String>,
    color_transfer: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PixelFormat {
    name: String,
    components: Vec<Component>,
}

#[derive(Deserialize)]
struct Component {
    bit_depth: u32,
}

#[derive(Deserialize)]
struct Packet {
    pts: Option<i64>,
    duration: Option<i64>,
    flags: String,
}

impl Stream {
    fn is_interlaced(&self) -> bool {
        ["tt", "bb", "tb", "bt"].contains(&self.field_order.as_str())
    }
}

fn run_ffprobe(path: &Path, options: &str) -> Result<Probe> {
    let mut command = Command::new("ffprobe");
    command.args("-loglevel error -protocol_whitelist file -of json=compact=1".split(' '));
    command.args(options.split_whitespace()).arg(as_file(path));
    let mut process = Process::start(command.stdin(Stdio::null()).stdout(Stdio::piped()))?;
    let answer = process.read(u64::MAX)?;
    process.wait()?;
    serde_json::from_slice(&answer).context("ffprobe's answer is not understood")
}

fn ratio(text: &str) -> Option<(usize, usize)> {
    let (above, below) = text.split_once(['/', ':'])?;
    above.parse().ok().zip(below.parse().ok())
}

impl Probe {
    /// Probes the file, with the timestamps of its first `frames` frames, or of all for `None`.
    pub fn of(path: &Path, frames: Option<usize>) -> Result<Self> {
        let most =
            |frames: usize| format!("-read_intervals %+#{}", frames.min(1 << 30) + REORDERING);
        let options = format!(
            "-select_streams v:0 -show_entries packet=pts,duration,flags {}",
            frames.map(most).unwrap_or_default()
        );
        Ok(Self {
            packets: run_ffprobe(path, &options)?.packets,
            ..Self::untimed(path)?
        })
    }

    pub fn untimed(path: &Path) -> Result<Self> {
        run_ffprobe(
            path,
            &format!("-show_pixel_formats -show_entries {STREAM_ENTRIES}"),
        )
    }

    fn tracks(&self, kind: &str) -> impl Iterator<Item = &Stream> {
        self.streams
            .iter()
            .filter(move |stream| stream.codec_type == kind)
    }

    fn video(&self) -> Option<&Stream> {
        self.tracks("video").next()
    }

    fn components(&self) -> &[Component] {
        let is_used = |format: &&PixelFormat| {
            self.video()
                .is_some_and(|video| video.pix_fmt == format.name)
        };
        self.pixel_formats
            .iter()
            .find(is_used)
            .map_or(&[], |format| &format.components)
    }

    pub fn is_deep(&self) -> bool {
        self.components()
            .iter()
            .any(|component| component.bit_depth > 8)
    }

    pub fn is_grey(&self) -> bool {
        self.components().len() == 1
            && self
                .video()
                .is_some_and(|video| video.pix_fmt.starts_with("gray"))
    }

    /// Returns the constant rate that preserves the duration of `range`. That is `nominal` if it
    /// is right to within half a frame, or if the frames have no timestamps.
    pub fn rate(&self, range: FrameRange, nominal: FrameRate) -> FrameRate {
        let length = self.times(range).map(|(times, end)| (times.len(), end));
        let Some((frames, seconds)) = length.filter(|length| length.1 > 0.0) else {
            return nominal;
        };
        let mean = frames as f64 / seconds;
        if (seconds * nominal.frames as f64 / nominal.seconds as f64 - frames as f64).abs() <= 0.5 {
            return nominal;
        }
        // MPEG-4 has 16 bits for the number of frames.
        let seconds = (60_000.0 / mean).clamp(1.0, 60_000.0).floor();
        FrameRate {
            frames: ((mean * seconds).round() as usize).max(1),
            seconds: seconds as usize,
        }
    }

    /// The seconds at which the frames of `range` are shown, if an even `rate` would move one by over a quarter of a frame.
    pub fn uneven_times(&self, range: FrameRange, rate: FrameRate) -> Option<Vec<f64>> {
        let (times, step) = (
            self.times(range)?.0,
            rate.seconds as f64 / rate.frames as f64,
        );
        let is_moved = |(frame, time): (usize, &f64)| (time / step - frame as f64).abs() > 0.25;
        let is_rising = times.is_sorted_by(|earlier, later| earlier < later);
        (is_rising && times.iter().enumerate().any(is_moved)).then_some(times)
    }

    /// When each frame of `range` starts, and when the last ends, in seconds from the first.
    fn times(&self, range: FrameRange) -> Option<(Vec<f64>, f64)> {
        // An interlaced frame may be two packets.
        let video = self.video().filter(|video| !video.is_interlaced())?;
        let (tick, per) = ratio(&video.time_base)?;
        let shown = self
            .packets
            .iter()
            .filter(|packet| !packet.flags.contains('D'));
        let mut times: Vec<(i64, Option<i64>)> = shown
            .map(|packet| Some((packet.pts?, packet.duration)))
            .collect::<Option<_>>()?;
        times.sort_unstable();
        let end = range.end.unwrap_or(usize::MAX).min(times.len());
        let in_range = times.get(range.start..end)?;
        let (first, (last, stated)) = (in_range.first()?.0 as f64, *in_range.last()?);
        let usual = (last as f64 - first) / (in_range.len() - 1).max(1) as f64;
        let end_time = times.get(end).map_or(
            last as f64 + stated.map_or(usual, |ticks| ticks as f64),
            |next| next.0 as f64,
        );
        let seconds = |time: f64| (time - first) * tick as f64 / per as f64;
        let starts = in_range.iter().map(|frame| seconds(frame.0 as f64));
        Some((starts.collect(), seconds(end_time)))
    }

    /// Output frames start at time 0, so sound that starts earlier would be out of sync.
    pub fn sound_starts_with_frames(&self) -> bool {
        let start = |kind| {
            self.tracks(kind)
                .next()
                .map(|track| track.start_time.parse().unwrap_or(0.0))
        };
        start("video")
            .zip(start("audio"))
            .is_some_and(|(video, sound): (f64, f64)| video - sound <= LIP_SYNC)
    }

    pub fn extras(&self) -> Extras {
        let blank = Stream::default();
        let video = self.video().unwrap_or(&blank);
        let tag = |name: &Option<String>| {
            name.clone()
                .filter(|name| !["unknown", "reserved"].contains(&name.as_str()))
        };
        Extras {
            sound_tracks: self.tracks("audio").count(),
            subtitle_tracks: self.tracks("subtitle").count(),
            start: video.start_time.parse().unwrap_or(0.0),
            // Every GIF is decoded with an alpha channel.
            has_alpha: (matches!(self.components().len(), 2 | 4) && video.codec_name != "gif")
                || video.tags.values().any(|mode| mode == "1"),
            is_interlaced: video.is_interlaced(),
            aspect: ratio(&video.sample_aspect_ratio).and_then(|(wide, high)| aspect(wide, high)),
            matrix: tag(&video.color_space)
                .or_else(|| video.pix_fmt.starts_with("yuv").then(|| "unknown".into())),
            primaries: tag(&video.color_primaries),
            transfer: tag(&video.color_transfer),
            ..Extras::default()
        }
    }
}
