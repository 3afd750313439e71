//! Video as a stream of RGB frames, so that memory does not grow with its length.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use image::imageops::{self, FilterType};
use image::{ImageBuffer, Rgb};
use modefold::internal::Draft;
use ndarray::{Array3, ArrayView3};

use super::atomic::cannot_write;
use super::extras::Extras;
use super::ffprobe::Probe;
use super::frame_format::{Format, FrameRange, Size};
use super::kind::extension;
use super::{ffmpeg, yuv};

pub struct VideoReader {
    source: Source,
    path: PathBuf,
    format: Format,
    range: FrameRange,
    frames_read: usize,
}

enum Source {
    Y4m(yuv::Reader),
    Ffmpeg(ffmpeg::Reader),
}

impl VideoReader {
    /// Frames are scaled to `size` if it is given.
    pub fn open(path: &Path, range: FrameRange, size: Option<Size>) -> Result<Self> {
        let y4m = (extension(path) == "y4m").then(|| yuv::Reader::open(path));
        let is_supported = |result: &Result<_>| {
            !result
                .as_ref()
                .is_err_and(|error| error.is::<yuv::OtherColours>())
        };
        let opened = match y4m.filter(is_supported) {
            Some(result) => result.map(|reader| (reader.format, Source::Y4m(reader))),
            None => ffmpeg::Reader::open(path, range, size)
                .map(|reader| (reader.format, Source::Ffmpeg(reader))),
        };
        let (mut format, source) =
            opened.with_context(|| format!("cannot read {}", path.display()))?;
        format.size = size.unwrap_or(format.size);
        Ok(Self {
            source,
            path: path.to_owned(),
            format,
            range,
            frames_read: 0,
        })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn extras(&self) -> &Extras {
        match &self.source {
            Source::Y4m(reader) => &reader.extras,
            Source::Ffmpeg(reader) => &reader.extras,
        }
    }

    /// Returns a height x width x 3 frame, or `None` after the last. An empty range is an error.
    pub fn next_frame(&mut self) -> Result<Option<Array3<u16>>> {
        while self.range.end != Some(self.frames_read) {
            let (pixels, stored) = match &mut self.source {
                Source::Y4m(reader) => (reader.next_frame(), reader.format.size),
                Source::Ffmpeg(reader) => (reader.next_frame(), reader.format.size),
            };
            let (path, count, start) = (self.path.display(), self.frames_read, self.range.start);
            let Some(pixels) =
                pixels.with_context(|| format!("cannot read frame {count} of {path}"))?
            else {
                ensure!(
                    count > start,
                    "{path} has {count} frames, so there is no frame {start}"
                );
                break;
            };
            self.frames_read += 1;
            if count >= start {
                return to_array(pixels, stored, self.format.size).map(Some);
            }
        }
        Ok(None)
    }
}

fn to_array(mut pixels: Vec<u16>, stored: Size, wanted: Size) -> Result<Array3<u16>> {
    if stored != wanted {
        let image =
            ImageBuffer::<Rgb<u16>, _>::from_raw(stored.width as u32, stored.height as u32, pixels)
                .context("a frame is cut short")?;
        pixels = imageops::resize(
            &image,
            wanted.width as u32,
            wanted.height as u32,
            FilterType::Triangle,
        )
        .into_raw();
    }
    Ok(Array3::from_shape_vec(
        (wanted.height, wanted.width, 3),
        pixels,
    )?)
}

/// A writer of 8-bit video. Nothing appears at the path until [`Self::finish`].
pub struct VideoWriter {
    // `sink` is dropped before `draft`, so ffmpeg has stopped when its file is removed.
    sink: Sink,
    draft: Draft,
    path: PathBuf,
    size: Size,
    extras: Extras,
}

enum Sink {
    Y4m(yuv::Writer),
    Ffmpeg(ffmpeg::Writer),
}

impl VideoWriter {
    /// Except in `.y4m` and `.gif`, an odd side grows by one pixel, a copy of its neighbour.
    pub fn create(path: &Path, format: Format, extras: &Extras) -> Result<Self> {
        let draft = Draft::new(path).with_context(|| cannot_write(path))?;
        let sink = if extension(path) == "y4m" {
            yuv::Writer::new(draft.file().try_clone()?, format, extras).map(Sink::Y4m)
        } else {
            ffmpeg::Writer::rehearse(draft.path(), format, extras)
                .and_then(|()| ffmpeg::Writer::new(draft.path(), format, extras))
                .map(Sink::Ffmpeg)
        };
        let sink = sink.with_context(|| cannot_write(path))?;
        Ok(Self {
            sink,
            draft,
            path: path.to_owned(),
            size: format.size,
            extras: extras.clone(),
        })
    }

    /// `frame` is height x width x 3.
    pub fn write_frame(&mut self, frame: ArrayView3<u8>) -> Result<()> {
        let expected = [self.size.height, self.size.width, 3];
        ensure!(
            frame.shape() == expected,
            "a frame has shape {:?}, not {expected:?}",
            frame.shape()
        );
        let written = match &mut self.sink {
            Sink::Y4m(writer) => writer.write_frame(frame),
            Sink::Ffmpeg(writer) => writer.write_frame(frame),
        };
        written.with_context(|| cannot_write(&self.path))
    }

    /// Publishes the file, and returns the extras that it kept.
    pub fn finish(self) -> Result<Extras> {
        let attempt = || -> Result<Extras> {
            let kept = match self.sink {
                Sink::Y4m(_) => Extras {
                    aspect: self.extras.aspect,
                    ..Extras::default()
                },
                Sink::Ffmpeg(mut writer) => {
                    let uneven_times = writer.times.take();
                    writer.finish()?;
                    Extras {
                        uneven_times,
                        ..Probe::untimed(self.draft.path())?.extras()
                    }
                }
            };
            self.draft.publish()?;
            Ok(kept)
        };
        attempt().with_context(|| cannot_write(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::super::frame_format::FrameRate;
    use super::super::testing::{Scratch, assert_fails};
    use super::*;

    const FORMAT: Format = Format {
        size: Size {
            width: 33,
            height: 17,
        },
        rate: FrameRate {
            frames: 30_000,
            seconds: 1001,
        },
        is_deep: false,
    };

    fn frame(number: usize, size: Size) -> Array3<u8> {
        Array3::from_shape_fn((size.height, size.width, 3), |(_, _, channel)| {
            [20 * number as u8, 90, 200][channel]
        })
    }

    fn write_clip(path: &Path) -> VideoWriter {
        let mut writer = VideoWriter::create(path, FORMAT, &Extras::default()).unwrap();
        (0..10).for_each(|number| {
            writer
                .write_frame(frame(number, FORMAT.size).view())
                .unwrap()
        });
        writer
    }

    fn assert_frames(
        mut reader: VideoReader,
        numbers: std::ops::Range<usize>,
        size: &str,
        tolerance: u8,
    ) {
        let size = size.parse().unwrap();
        assert_eq!(reader.format(), Format { size, ..FORMAT });
        for number in numbers {
            let read = reader.next_frame().unwrap().unwrap();
            let error = read
                .iter()
                .zip(frame(number, size))
                .map(|(a, b)| a.abs_diff(b.into()))
                .max();
            assert!(
                error <= Some(tolerance.into()),
                "frame {number} is off by {error:?}"
            );
        }
        assert_eq!(reader.next_frame().unwrap(), None);
    }

    fn round_trip(name: &str, stored_size: &str, tolerance: u8) {
        let scratch = Scratch::new();
        let path = scratch.path(name);
        drop(write_clip(&path));
        assert_eq!(scratch.file_count(), 0);
        write_clip(&path).finish().unwrap();
        let open =
            |range: &str, size| VideoReader::open(&path, range.parse().unwrap(), size).unwrap();
        assert_frames(open("..", None), 0..10, stored_size, tolerance);
        assert_frames(open("3..5", "8x4".parse().ok()), 3..5, "8x4", tolerance);
        assert_fails(open("10..", None).next_frame(), "has 10 frames");
    }

    #[test]
    fn y4m_round_trips() {
        round_trip("a.Y4M", "33x17", 1);
    }

    #[test]
    fn mp4_round_trips_where_there_is_ffmpeg() {
        if std::process::Command::new("ffmpeg")
            .arg("-version")
            .output()
            .is_ok()
        {
            round_trip("-a: b%d.MP4", "34x18", 6);
            let scratch = Scratch::new();
            assert_fails(
                VideoReader::open(&scratch.file("a.mp4", "text"), FrameRange::default(), None),
                "ffmpeg failed",
            );
        }
    }

    #[test]
    fn bad_options_are_explained() {
        assert_fails("5..5".parse::<FrameRange>(), "no frames");
        assert_fails("5-9".parse::<FrameRange>(), "FIRST..END");
        assert_fails("0x9".parse::<Size>(), "not 0");
    }
}
