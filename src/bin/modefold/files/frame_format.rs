//! The size, rate and depth of a video's frames, and ranges of frames.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use modefold::Element;

const MAX_FRAME_SIDE: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub size: Size,
    pub rate: FrameRate,
    /// Whether the source has over 8 bits, and its samples are read on a scale to 65535.
    pub is_deep: bool,
}

impl Format {
    pub fn element(self) -> Element {
        if self.is_deep {
            Element::U16
        } else {
            Element::U8
        }
    }
}

/// A frame size, written as `160x90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub fn new(width: usize, height: usize) -> Result<Self> {
        for side in [width, height] {
            ensure!(
                (1..=MAX_FRAME_SIDE).contains(&side),
                "a frame's sides must be 1 to {MAX_FRAME_SIDE} pixels, not {side}"
            );
        }
        Ok(Self { width, height })
    }
}

impl FromStr for Size {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let sides = text.split_once(['x', 'X', '×']);
        let sides = sides
            .and_then(|(width, height)| width.trim().parse().ok().zip(height.trim().parse().ok()));
        let (width, height) = sides.context("expected WIDTHxHEIGHT, such as 160x90")?;
        Self::new(width, height)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}x{}", self.width, self.height)
    }
}

/// The rate is `frames / seconds` frames per second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRate {
    pub frames: usize,
    pub seconds: usize,
}

impl Default for FrameRate {
    fn default() -> Self {
        Self {
            frames: 25,
            seconds: 1,
        }
    }
}

/// Frames from A up to but excluding B, counted from 0 and written `A..B`. Either may be left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameRange {
    pub(super) start: usize,
    pub(super) end: Option<usize>,
}

impl FromStr for FrameRange {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        const EXPECTED: &str = "expected FIRST..END, such as 0..200, 100.. or ..200";
        let bound = |text: &str| {
            (!text.is_empty())
                .then(|| text.parse())
                .transpose()
                .ok()
                .context(EXPECTED)
        };
        let (start, end) = text.split_once("..").context(EXPECTED)?;
        let (start, end) = (bound(start.trim())?.unwrap_or(0), bound(end.trim())?);
        ensure!(
            end.is_none_or(|end| start < end),
            "the range {text} holds no frames"
        );
        Ok(Self { start, end })
    }
}
