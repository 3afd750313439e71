//! Completing a long stream of frames in overlapping windows.

use std::collections::VecDeque;

use ndarray::{ArrayD, ArrayViewD, Axis};

use super::{Completed, Completion, Report};
use crate::data::{Observations, Real, format_shape};
use crate::error::{Error, Result};
use crate::model::completion::CompletionParams;
use crate::solver::Status;

/// The default window has about this many cells, within these numbers of frames.
const WINDOW_CELLS: usize = 25_000_000;
const FEWEST_FRAMES: usize = 12;
const MOST_FRAMES: usize = 48;
/// Windows overlap by one part in this many.
const OVERLAP: usize = 6;

/// Completes a stream of frames, such as a video, in memory that does not grow with its length.
///
/// The frames of a window are mode 0 of one tensor. The first window chooses the settings, so it
/// should have gaps like the rest. Windows overlap and are cross-faded, since a frame at an edge has
/// neighbours on one side only.
///
/// ```
/// use modefold::ndarray::ArrayD;
/// use modefold::{Completion, Windows};
///
/// let completion = Completion::new().penalty("trace".parse()?).lambda(0.0);
/// let (mut windows, mut done) = (Windows::new(completion, &[6, 5], None)?, Vec::new());
/// for time in 0..100 {
///     let frame = ArrayD::from_shape_fn(vec![6, 5], |at| (time + at[0] * at[1]) as f32);
///     let observed = ArrayD::from_shape_fn(vec![6, 5], |at| (time + at[0] + 2 * at[1]) % 7 > 0);
///     done.extend(windows.push(frame, observed)?);
/// }
/// let (rest, _report) = windows.finish()?;
/// assert_eq!(done.len() + rest.len(), 100);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Debug)]
pub struct Windows<T> {
    completion: Completion,
    frame_shape: Vec<usize>,
    length: usize,
    /// The latest frames as given, with their masks. The last `fresh` have been in no solve.
    window: VecDeque<(ArrayD<T>, ArrayD<bool>)>,
    fresh: usize,
    never: Option<ArrayD<bool>>,
    /// The frames before those, which the next window will refine.
    waiting: VecDeque<Frame<T>>,
    report: Option<Report<CompletionParams>>,
}

/// A finished frame, beside what was given of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame<T> {
    /// The result.
    pub completed: ArrayD<T>,
    /// For a robust fit, what was taken out of each observation.
    pub outliers: Option<ArrayD<T>>,
    /// If an interval was asked for, the lower and the upper bounds.
    pub bounds: Option<[ArrayD<T>; 2]>,
    /// The values that were pushed.
    pub given: ArrayD<T>,
    /// The mask that was pushed.
    pub observed: ArrayD<bool>,
}

impl<T: Real> Windows<T> {
    /// Windows of `length` frames: by default 48, or down to 12 if they are large.
    ///
    /// # Errors
    /// If `length` is below 2.
    pub fn new(
        completion: Completion,
        frame_shape: &[usize],
        length: Option<usize>,
    ) -> Result<Self> {
        let fitting = frame_shape
            .iter()
            .fold(WINDOW_CELLS, |cells, &size| cells / size.max(1));
        let length = length.unwrap_or(fitting.clamp(FEWEST_FRAMES, MOST_FRAMES));
        if length < 2 {
            return Err(Error::argument("window", length, "2 frames or more"));
        }
        Ok(Self {
            completion,
            frame_shape: frame_shape.to_vec(),
            length,
            window: VecDeque::new(),
            fresh: 0,
            never: None,
            waiting: VecDeque::new(),
            report: None,
        })
    }

    /// Leaves these cells of every frame missing, as [`Observations::with_never`] does.
    #[must_use]
    pub fn with_never(self, never: ArrayD<bool>) -> Self {
        Self {
            never: Some(never),
            ..self
        }
    }

    /// The frames in a window.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Whether the observer has asked to stop, after which there is little point in more frames.
    pub fn is_interrupted(&self) -> bool {
        self.report
            .as_ref()
            .is_some_and(|report| report.status == Status::Interrupted)
    }

    /// Takes the next frame, whose entries count where they are `observed` and not NaN. If that
    /// fills a window, solves it and returns the frames that are finished, in order.
    ///
    /// # Errors
    /// If a shape is not the frames', an observation is infinite, or as for [`Completion::fit`]. The
    /// frame is then not taken, and the stream is as it was.
    pub fn push(&mut self, values: ArrayD<T>, observed: ArrayD<bool>) -> Result<Vec<Frame<T>>> {
        if let Some(shape) = [values.shape(), observed.shape()]
            .into_iter()
            .find(|&shape| shape != self.frame_shape)
        {
            let allowed = format!(
                "of shape {}, as must its mask",
                format_shape(&self.frame_shape)
            );
            return Err(Error::argument(
                "frame",
                format!("of shape {}", format_shape(shape)),
                allowed,
            ));
        }
        if values
            .iter()
            .zip(&observed)
            .any(|(value, &observed)| observed && value.is_infinite())
        {
            return Err(Error::data("a frame has an observation that is infinite"));
        }
        // Earlier frames go one at a time, so that a short last window has them for context.
        let oldest = (self.window.len() == self.length)
            .then(|| self.window.pop_front())
            .flatten();
        self.window.push_back((values, observed));
        self.fresh += 1;
        if self.waiting.len() + self.fresh < self.length {
            return Ok(Vec::new());
        }
        if let Err(error) = self.solve() {
            self.window.pop_back();
            self.fresh -= 1;
            oldest
                .into_iter()
                .for_each(|frame| self.window.push_front(frame));
            return Err(error);
        }
        let finished = self.waiting.len() - self.length / OVERLAP;
        Ok(self.waiting.drain(..finished).collect())
    }

    /// The remaining frames, and the first window's report, with its warnings. In it, iterations,
    /// objectives and seconds add up over the windows, and one that did not converge sets the status.
    ///
    /// # Errors
    /// If no frame was pushed, or as for [`Completion::fit`].
    pub fn finish(mut self) -> Result<(Vec<Frame<T>>, Report<CompletionParams>)> {
        if self.fresh > 0 {
            self.solve()?;
        }
        let report = self
            .report
            .ok_or_else(|| Error::data("there are no frames"))?;
        Ok((self.waiting.into(), report))
    }

    fn solve(&mut self) -> Result<()> {
        let values = stack(self.window.iter().map(|frame| frame.0.view()));
        let observed = stack(self.window.iter().map(|frame| frame.1.view()));
        let mut seen = Observations::from_masked(values.view(), observed.view())?;
        if let Some(never) = &self.never {
            seen = seen.with_never(never.view())?;
        }
        let completed = self.completion.fit_observations::<T>(&seen)?;
        drop(seen);
        drop((values, observed));
        self.take_frames(&completed);
        self.completion.params = completed.report.params.clone();
        match &mut self.report {
            Some(overall) => merge(overall, &completed.report),
            None => self.report = Some(completed.report),
        }
        Ok(())
    }

    /// Cross-fades the waiting frames with their new results, and queues the fresh frames after them.
    fn take_frames(
        &mut self,
        Completed {
            array,
            outliers,
            bounds,
            ..
        }: &Completed<T>,
    ) {
        let (fading, fresh) = (self.waiting.len(), std::mem::take(&mut self.fresh));
        let first_fresh = self.window.len() - fresh;
        for (step, frame) in self.waiting.iter_mut().enumerate() {
            let share = T::of((step + 1) as f64) / T::of((fading + 1) as f64);
            let olds = [&mut frame.completed]
                .into_iter()
                .chain(&mut frame.outliers)
                .chain(frame.bounds.iter_mut().flatten());
            for (old, new) in olds.zip(
                [array]
                    .into_iter()
                    .chain(outliers)
                    .chain(bounds.iter().flatten()),
            ) {
                let new = new.index_axis(Axis(0), first_fresh - fading + step);
                old.zip_mut_with(&new, |old, &new| *old += share * (new - *old));
            }
        }
        for (at, (given, observed)) in self.window.iter().enumerate().skip(first_fresh) {
            let frame_of = |tensor: &ArrayD<T>| tensor.index_axis(Axis(0), at).to_owned();
            self.waiting.push_back(Frame {
                completed: frame_of(array),
                outliers: outliers.as_ref().map(frame_of),
                bounds: bounds
                    .as_ref()
                    .map(|bounds| bounds.each_ref().map(frame_of)),
                given: given.clone(),
                observed: observed.clone(),
            });
        }
    }
}

fn stack<'a, T: Clone + 'a>(frames: impl Iterator<Item = ArrayViewD<'a, T>>) -> ArrayD<T> {
    ndarray::stack(Axis(0), &frames.collect::<Vec<_>>())
        .expect("there are frames, all of one shape")
}

fn merge<P>(overall: &mut Report<P>, window: &Report<P>) {
    overall.iterations += window.iterations;
    overall.objective += window.objective;
    overall.seconds += window.seconds;
    overall.timings.add(&window.timings);
    overall.host_seconds += window.host_seconds;
    if let Some(transfers) = &window.transfers {
        overall.transfers.get_or_insert_default().add(transfers);
    }
    let changed = ![Status::Converged, overall.status].contains(&window.status);
    if changed && overall.status != Status::Interrupted {
        overall.status = window.status;
        overall.warnings.extend(window.warnings.last().cloned());
    }
}
