//! Completing a video, from a reader through the library's windows to a writer.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use modefold::{Element, Frame, Scorer, Windows};
use ndarray::{ArrayD, ArrayViewD, Axis};
use serde_json::Value;

use super::arguments::Arguments;
use super::mask;
use super::output::{self, Output, rgb};
use super::pictures::{self, Shown};
use super::score::scored_report;
use crate::common::{Common, warn};
use crate::files::extras::Extras;
use crate::files::frame_format::Format;
use crate::files::kind::Kind;
use crate::files::levels::{Levels, lost_depth};
use crate::files::video::{VideoReader, VideoWriter};
use crate::usage::Usage;

const MODES: [&str; 4] = ["frame", "height", "width", "colour"];

/// Where finished frames go: straight into a video, or into memory for any other format.
enum Sink<'a> {
    Video(Box<VideoWriter>),
    Array(&'a Path, Vec<ArrayD<f32>>, Vec<ArrayD<bool>>),
}

impl<'a> Sink<'a> {
    fn create(path: &'a Path, format: Format, extras: &Extras) -> Result<Self> {
        output::check(path, &[1, format.size.height, format.size.width, 3])?;
        Ok(match Kind::of(path)? {
            Kind::Video => Self::Video(Box::new(VideoWriter::create(path, format, extras)?)),
            _ => Self::Array(path, Vec::new(), Vec::new()),
        })
    }

    fn push(&mut self, frame: ArrayD<f32>, kept: &ArrayD<bool>, levels: Levels) -> Result<()> {
        match self {
            Self::Video(writer) => {
                writer.write_frame(rgb(frame.mapv(f32::abs).view(), levels)?.view())?
            }
            Self::Array(_, frames, masks) => {
                frames.push(frame);
                masks.push(kept.clone());
            }
        }
        Ok(())
    }

    /// Returns the extras that were kept.
    fn finish(self) -> Result<Extras> {
        match self {
            Self::Video(writer) => writer.finish(),
            Self::Array(path, frames, masks) => {
                let extras = Extras::default();
                let output = Output::new(Element::F32, Levels::BYTE, &extras);
                output.write(path, stack(frames.iter()).view(), || stack(masks.iter()))
            }
        }
    }
}

fn stack<'a, T: Clone + 'a>(frames: impl Iterator<Item = &'a ArrayD<T>>) -> ArrayD<T> {
    let views: Vec<ArrayViewD<T>> = frames.map(|frame| frame.view()).collect();
    ndarray::stack(Axis(0), &views).expect("there are frames, all of one shape")
}

struct Source<'a> {
    reader: VideoReader,
    mask: Option<ArrayD<bool>>,
    holes: Option<ArrayD<bool>>,
    missing: Vec<f64>,
    arguments: &'a Arguments,
    seed: u64,
    read: usize,
}

impl Source<'_> {
    /// Returns the next frame's values, and a mask of those that the solver may see.
    fn next(&mut self) -> Result<Option<(ArrayD<f32>, ArrayD<bool>)>> {
        let Some(samples) = self.reader.next_frame()? else {
            return Ok(None);
        };
        let mut values = samples.mapv(f32::from).into_dyn().insert_axis(Axis(0));
        mask::blank_named(&mut values, self.reader.format().element(), &self.missing);
        if let Some(holes) = self.of_frame(&self.holes)? {
            mask::blank(&mut values, holes)?;
        }
        let mut kept = mask::spread(
            self.of_frame(&self.mask)?,
            values.shape(),
            self.arguments.keep,
            self.seed,
            self.read,
        )?;
        kept.zip_mut_with(&values, |kept, value| *kept &= !value.is_nan());
        self.read += 1;
        Ok(Some((
            values.remove_axis(Axis(0)),
            kept.remove_axis(Axis(0)),
        )))
    }

    /// The part of a mask for the frame that is being read.
    fn of_frame(&self, mask: &Option<ArrayD<bool>>) -> Result<Option<ArrayD<bool>>> {
        Ok(match mask {
            Some(mask) if mask.ndim() == 4 && mask.shape()[0] > 1 => {
                ensure!(
                    self.read < mask.shape()[0],
                    "the mask has {} frames, and the video more",
                    mask.shape()[0]
                );
                Some(mask.index_axis(Axis(0), self.read).to_owned())
            }
            other => other.clone(),
        })
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Value> {
    let reader = VideoReader::open(
        &arguments.input,
        arguments.frames.unwrap_or_default(),
        arguments.size,
    )?;
    let (format, extras) = (reader.format(), reader.extras().clone());
    let levels = Levels::of(format.element(), []);
    let frame_shape = [format.size.height, format.size.width, 3];
    let read_mask = |path: &Option<PathBuf>| match path {
        Some(path) if matches!(Kind::of(path), Ok(Kind::Video)) => {
            mask::of_video(path, arguments.frames.unwrap_or_default(), arguments.size).map(Some)
        }
        _ => mask::read(path, &frame_shape),
    };
    let mut source = Source {
        reader,
        mask: read_mask(&arguments.mask)?,
        holes: read_mask(&arguments.holes)?,
        missing: common.missing_numbers(),
        arguments,
        seed: common.seed,
        read: 0,
    };
    let interval_paths = arguments.interval_paths(false);
    if arguments.interval.is_some() && interval_paths.is_empty() {
        bail!(Usage(
            "the bounds of a video go in videos or .npy arrays, so name one as the output".into()
        ));
    }
    let paths = [&arguments.output]
        .into_iter()
        .chain(&arguments.outliers)
        .chain(&interval_paths);
    let mut sinks = paths
        .map(|path| Sink::create(path, format, &extras))
        .collect::<Result<Vec<_>>>()?;
    let params = arguments.params(&MODES, format.element().integer_range())?;
    let (completion, progress) = arguments.completion(common, params)?;
    let mut windows = Windows::new(
        completion,
        &frame_shape,
        arguments.window.map(|frames| frames as usize),
    )?;
    if let Some(never) = read_mask(&arguments.never)? {
        ensure!(
            never.ndim() < 4 || never.shape()[0] == 1,
            "--never has {} frames, but a video takes one for all of its own",
            never.shape()[0]
        );
        windows = windows.with_never(never);
    }

    // The page shows the first window.
    let for_page = if arguments.solver.report.is_some() {
        windows.length()
    } else {
        0
    };
    let (mut scorer, mut first) = (Scorer::default(), Vec::new());
    let mut deliver = |frame: Frame<f32>| -> Result<()> {
        scorer.add(
            frame.given.view(),
            frame.observed.view(),
            frame.completed.view(),
        )?;
        if first.len() < for_page {
            first.push(frame.clone());
        }
        let outliers = frame.outliers.filter(|_| arguments.outliers.is_some());
        // An interrupted window has no interval, so its bounds span the whole range.
        let unknown =
            || [0.0, levels.white as f32].map(|end| ArrayD::from_elem(frame.given.shape(), end));
        let bounds = arguments
            .interval
            .map(|_| frame.bounds.unwrap_or_else(unknown));
        let parts = [frame.completed]
            .into_iter()
            .chain(outliers)
            .chain(bounds.into_iter().flatten());
        sinks
            .iter_mut()
            .zip(parts)
            .try_for_each(|(sink, part)| sink.push(part, &frame.observed, levels))
    };
    while !windows.is_interrupted()
        && let Some((values, kept)) = source.next()?
    {
        progress.set_prefix(format!("frames to {}", source.read));
        windows
            .push(values, kept)?
            .into_iter()
            .try_for_each(&mut deliver)?;
    }
    let (rest, fitted) = windows.finish()?;
    drop(progress);
    rest.into_iter().try_for_each(deliver)?;
    let is_cut = format.is_deep && matches!(sinks[0], Sink::Video(_));
    let kept = sinks
        .into_iter()
        .map(Sink::finish)
        .collect::<Result<Vec<_>>>()?;

    let mut report = scored_report(&fitted, &scorer)?;
    warn(
        &mut report,
        is_cut.then(|| lost_depth(8, arguments.output.display())),
    );
    warn(&mut report, extras.dropped(&kept[0], &arguments.output));
    report["frames"] = source.read.into();
    if !first.is_empty() {
        let outliers = first.iter().filter_map(|frame| frame.outliers.as_ref());
        let outliers = fitted.params.robust.then(|| stack(outliers));
        let given = stack(first.iter().map(|frame| &frame.given));
        let completed = stack(first.iter().map(|frame| &frame.completed));
        let observed = stack(first.iter().map(|frame| &frame.observed));
        let shown = Shown {
            given: given.view(),
            observed: observed.view(),
            completed: completed.view(),
            outliers: outliers.as_ref().map(|outliers| outliers.view()),
        };
        pictures::write_page(arguments, &report, &fitted, &shown, &MODES)?;
    }
    Ok(report)
}
