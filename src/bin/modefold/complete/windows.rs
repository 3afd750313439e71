//! Completing a video in overlapping windows of frames, in memory that does not grow with its
//! length. The first window chooses the settings, and overlaps are cross-faded, since a frame at a
//! window's edge has neighbours on one side only.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::{Result, ensure};
use modefold::{Completed, Observations, Status};
use ndarray::{ArrayD, ArrayViewD, Axis};
use serde_json::Value;

use super::output::{self, Output, rgb};
use super::{Arguments, Score, mask, pictures};
use crate::common::Common;
use crate::files::element::Element;
use crate::files::kind::Kind;
use crate::files::video::{Format, VideoReader, VideoWriter};

/// The default window has about this many cells, within these numbers of frames.
const WINDOW_CELLS: usize = 25_000_000;
const WINDOW_FRAMES: (usize, usize) = (12, 48);

struct Frame {
    values: ArrayD<f32>,
    kept: ArrayD<bool>,
}

/// A finished frame, with its outliers if they are wanted.
type Solution = Vec<ArrayD<f32>>;

/// Where finished frames go: straight into a video, or into memory for any other format.
enum Sink<'a> {
    Video(Box<VideoWriter>),
    Array(&'a Path, Vec<ArrayD<f32>>, Vec<ArrayD<bool>>),
}

impl<'a> Sink<'a> {
    fn create(path: &'a Path, format: Format) -> Result<Self> {
        output::check(path, &[1, format.size.height, format.size.width, 3])?;
        Ok(match Kind::of(path)? {
            Kind::Video => Self::Video(Box::new(VideoWriter::create(path, format)?)),
            _ => Self::Array(path, Vec::new(), Vec::new()),
        })
    }

    fn push(&mut self, frame: ArrayD<f32>, kept: &ArrayD<bool>) -> Result<()> {
        match self {
            Self::Video(writer) => writer.write_frame(rgb(frame.mapv(f32::abs).view())?.view())?,
            Self::Array(_, frames, masks) => {
                frames.push(frame);
                masks.push(kept.clone());
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        match self {
            Self::Video(writer) => writer.finish(),
            Self::Array(path, frames, masks) => {
                let output = Output {
                    elements: [Element::F32, Element::U8],
                    rate: Default::default(),
                    grid: None,
                };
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
    arguments: &'a Arguments,
    seed: u64,
    read: usize,
}

impl Source<'_> {
    fn next(&mut self) -> Result<Option<Frame>> {
        let Some(bytes) = self.reader.next_frame()? else {
            return Ok(None);
        };
        let mask = match &self.mask {
            Some(mask) if mask.ndim() == 4 && mask.shape()[0] > 1 => {
                ensure!(
                    self.read < mask.shape()[0],
                    "the mask has {} frames, and the video more",
                    mask.shape()[0]
                );
                Some(mask.index_axis(Axis(0), self.read).to_owned())
            }
            other => other.clone(),
        };
        let kept = mask::spread(
            mask,
            &[&[1], bytes.shape()].concat(),
            self.arguments.keep,
            self.seed,
            self.read,
        )?;
        self.read += 1;
        Ok(Some(Frame {
            values: bytes.mapv(f32::from).into_dyn(),
            kept: kept.remove_axis(Axis(0)),
        }))
    }
}

fn solution(completed: &Completed<f32>, frame: usize, with_outliers: bool) -> Solution {
    let parts = [completed.array()]
        .into_iter()
        .chain(completed.outliers().filter(|_| with_outliers));
    parts
        .map(|part| part.index_axis(Axis(0), frame).to_owned())
        .collect()
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Value> {
    let reader = VideoReader::open(
        &arguments.input,
        arguments.frames.unwrap_or_default(),
        arguments.size,
    )?;
    let format = reader.format();
    let frame_shape = [format.size.height, format.size.width, 3];
    let fitting = (WINDOW_CELLS / frame_shape.iter().product::<usize>())
        .clamp(WINDOW_FRAMES.0, WINDOW_FRAMES.1);
    let length = arguments.window.map_or(fitting, |frames| frames as usize);
    let overlap = length / 6;
    let mut source = Source {
        reader,
        mask: mask::read(arguments, &frame_shape)?,
        arguments,
        seed: common.seed,
        read: 0,
    };
    let mut sinks = [&arguments.output]
        .into_iter()
        .chain(&arguments.outliers)
        .map(|path| Sink::create(path, format))
        .collect::<Result<Vec<_>>>()?;
    let names = ["frame", "height", "width", "colour"];
    let (mut completion, progress) = arguments.completion(
        common,
        arguments.params(&names, Element::U8.integer_range())?,
    )?;

    // `waiting` are the solutions of the window's last frames, which the next window will refine.
    let (mut window, mut waiting) = (VecDeque::<Frame>::new(), VecDeque::<Solution>::new());
    let (mut score, mut first, mut overall) = (Score::default(), None, None::<modefold::Report<_>>);
    loop {
        let interrupted = overall
            .as_ref()
            .is_some_and(|report| report.status == Status::Interrupted);
        let mut fresh = 0;
        while !interrupted && waiting.len() + fresh < length {
            let Some(frame) = source.next()? else { break };
            // A short last window keeps earlier frames for their context.
            if window.len() == length {
                window.pop_front();
            }
            window.push_back(frame);
            fresh += 1;
        }
        ensure!(
            !window.is_empty(),
            "{} has no frames in the range asked for",
            arguments.input.display()
        );
        let start = window.len() - fresh - waiting.len();
        if fresh > 0 {
            progress.set_place(format!("frames to {}", source.read));
            let (values, kept) = (
                stack(window.iter().map(|frame| &frame.values)),
                stack(window.iter().map(|frame| &frame.kept)),
            );
            let completed = completion
                .fit_observations::<f32>(&Observations::from_masked(values.view(), kept.view())?)?;
            let fading = waiting.len();
            for frame in start..window.len() {
                let new = solution(&completed, frame, sinks.len() > 1);
                let share = (frame - start + 1) as f32 / (fading + 1) as f32;
                match waiting.get_mut(frame - start) {
                    Some(old) => old.iter_mut().zip(new).for_each(|(old, new)| {
                        old.zip_mut_with(&new, |old, new| *old += share * (new - *old))
                    }),
                    None => waiting.push_back(new),
                }
            }
            let report = completed.report();
            completion = completion.params(report.params.clone());
            match &mut overall {
                Some(overall) => merge(overall, report),
                None => overall = Some(report.clone()),
            }
            if first.is_none() && arguments.solver.report.is_some() {
                first = Some((completed, values, kept));
            }
        }
        let held = if fresh > 0 {
            overlap.min(waiting.len())
        } else {
            0
        };
        for (parts, frame) in waiting
            .drain(..waiting.len() - held)
            .zip(window.range(start..))
        {
            score.add(frame.values.view(), frame.kept.view(), parts[0].view());
            sinks
                .iter_mut()
                .zip(parts)
                .try_for_each(|(sink, part)| sink.push(part, &frame.kept))?;
        }
        if fresh == 0 {
            break;
        }
    }
    drop(progress);
    sinks.into_iter().try_for_each(Sink::finish)?;

    let mut report = score.attach(&overall.expect("a window was solved"))?;
    report["frames"] = source.read.into();
    if let Some((completed, values, kept)) = first {
        pictures::write_page(
            arguments,
            &report,
            &completed,
            values.view(),
            kept.view(),
            &names,
        )?;
    }
    Ok(report)
}

/// Iterations, objectives and seconds add up over the windows, and the worst status stands.
fn merge<P>(overall: &mut modefold::Report<P>, window: &modefold::Report<P>) {
    overall.iterations += window.iterations;
    overall.objective += window.objective;
    overall.seconds += window.seconds;
    if window.status != Status::Converged && window.status != overall.status {
        overall.status = window.status;
        overall.warnings.extend(window.warnings.last().cloned());
    }
}
