//! Writes a tensor in the format that its path names.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use modefold::internal::LongIntegers;
use modefold::{Completed, Element};
use ndarray::{Array3, ArrayD, ArrayViewD, Axis, Ix3};

use super::arguments::Arguments;
use super::number::Number;
use crate::files::extras::Extras;
use crate::files::frame_format::{Format, FrameRate, Size};
use crate::files::grid::{Grid, Repeats};
use crate::files::kind::Kind;
use crate::files::levels::Levels;
use crate::files::source::Source;
use crate::files::video::VideoWriter;
use crate::files::{npy, picture};
use crate::usage::Usage;

/// Refuses, before any solving, a format that cannot hold the shape.
pub fn check(path: &Path, shape: &[usize]) -> Result<()> {
    let wanted = match (Kind::of(path)?, shape) {
        (Kind::Npy | Kind::Table, _)
        | (Kind::Image, [_, _] | [_, _, 1..=4])
        | (Kind::Video, [_, _, _] | [_, _, _, 1 | 3]) => return Ok(()),
        (Kind::Image, _) => "height x width, with up to 4 channels",
        (Kind::Video, _) => "frames x height x width, with 1 or 3 channels",
    };
    bail!(Usage(format!(
        "{} needs an array of {wanted}, and this one is {shape:?}",
        path.display()
    )))
}

/// Whether `path` names an image or a video, the only formats that use [`Levels`].
pub fn is_picture(path: &Path) -> bool {
    matches!(Kind::of(path), Ok(Kind::Image | Kind::Video))
}

/// Converts a grey or colour frame to 8-bit RGB.
pub fn rgb<T: Number>(frame: ArrayViewD<T>, levels: Levels) -> Result<Array3<u8>> {
    let frame = if frame.ndim() == 2 {
        frame.insert_axis(Axis(2))
    } else {
        frame
    }
    .into_dimensionality::<Ix3>()?;
    let (height, width, channels) = frame.dim();
    Ok(Array3::from_shape_fn(
        (height, width, 3),
        |(row, col, channel)| levels.byte(frame[[row, col, channel % channels]].into()),
    ))
}

/// Chooses the type of a `.npy` result: f32, unless f64 is wanted or a `given` value needs it.
pub fn float_element(is_wanted: bool, given: impl IntoIterator<Item = f64>) -> Element {
    // A short decimal such as 0.1 is exact in neither type, but prints the same in both.
    let keeps_digits =
        |value: f64| value.abs() < 1e7 && (value as f32).to_string().parse() == Ok(value);
    let needs_more =
        |value: f64| !value.is_nan() && f64::from(value as f32) != value && !keeps_digits(value);
    if is_wanted || given.into_iter().any(needs_more) {
        Element::F64
    } else {
        Element::F32
    }
}

/// How to write a tensor, whatever the format.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    /// The element type, if the file is a `.npy`.
    pub element: Element,
    pub levels: Levels,
    pub rate: FrameRate,
    pub extras: &'a Extras,
    pub grid: Grid<'a>,
    pub source: Option<&'a Source<'a>>,
    pub long_integers: Option<&'a LongIntegers>,
}

impl<'a> Output<'a> {
    pub fn new(element: Element, levels: Levels, extras: &'a Extras) -> Self {
        Self {
            element,
            levels,
            rate: FrameRate::default(),
            extras,
            grid: Grid::Numbered,
            source: None,
            long_integers: None,
        }
    }

    /// Writes the completed tensor, and its bounds and outliers if it has any. Returns a warning
    /// if the output lacks some of the input's extras.
    pub fn write_result<T: Number>(
        &self,
        arguments: &Arguments,
        result: &Completed<T>,
        observed: impl Fn() -> ArrayD<bool>,
        repeats: &Repeats,
    ) -> Result<Option<String>> {
        let bounds: Vec<ArrayViewD<T>> = result.lower().into_iter().chain(result.upper()).collect();
        let path = &arguments.output;
        let kept = match Kind::of(path)? {
            Kind::Table => self.write_table(path, result.array(), observed(), &bounds, repeats)?,
            _ => self.write(path, result.array(), &observed)?,
        };
        for (path, bound) in arguments.interval_paths(false).iter().zip(bounds) {
            self.write(path, bound, &observed)?;
        }
        if let Some((path, outliers)) = arguments.outliers.as_ref().zip(result.outliers()) {
            self.write_outliers(path, outliers, observed)?;
        }
        Ok(self.extras.dropped(&kept, path))
    }

    /// Returns the extras that were kept. `observed` is called for a table, whose rows say whether
    /// they were filled.
    pub fn write<T: Number>(
        &self,
        path: &Path,
        tensor: ArrayViewD<T>,
        observed: impl FnOnce() -> ArrayD<bool>,
    ) -> Result<Extras> {
        match Kind::of(path)? {
            Kind::Npy => self.write_array(path, tensor).map(|()| Extras::default()),
            Kind::Image => picture::write(path, tensor, self.levels, self.extras),
            Kind::Table => self.write_table(path, tensor, observed(), &[], &Repeats::new()),
            Kind::Video => {
                let size = Size::new(tensor.shape()[2], tensor.shape()[1])?;
                let format = Format {
                    size,
                    rate: self.rate,
                    is_deep: false,
                };
                let mut writer = VideoWriter::create(path, format, self.extras)?;
                tensor
                    .outer_iter()
                    .try_for_each(|frame| writer.write_frame(rgb(frame, self.levels)?.view()))?;
                writer.finish()
            }
        }
    }

    /// A warning if `path` is a picture or a video that cannot hold the `given` values.
    pub fn loss(&self, path: &Path, given: impl IntoIterator<Item = f64>) -> Option<String> {
        if !is_picture(path) {
            return None;
        }
        self.levels
            .loss(given, picture::bits(path, self.levels), path)
    }

    fn write_array<T: Number>(&self, path: &Path, tensor: ArrayViewD<T>) -> Result<()> {
        let Some(integers) = self.long_integers.map(|long| long.restore(tensor.view())) else {
            return npy::write(path, tensor, self.element);
        };
        ensure!(
            integers.iter().all(Option::is_some),
            "{} cannot hold both gaps and integers beyond 2^53; name a .csv file",
            path.display()
        );
        npy::write_integers(path, integers.mapv(Option::unwrap_or_default).view())
    }

    fn write_table<T: Number>(
        &self,
        path: &Path,
        tensor: ArrayViewD<T>,
        observed: ArrayD<bool>,
        bounds: &[ArrayViewD<T>],
        repeats: &Repeats,
    ) -> Result<Extras> {
        match self.long_integers {
            Some(long) => {
                let bounds: Vec<_> = bounds
                    .iter()
                    .map(|bound| long.restore(bound.view()))
                    .collect();
                let bounds: Vec<_> = bounds.iter().map(|bound| bound.view()).collect();
                self.grid.write_csv(
                    path,
                    long.restore(tensor).view(),
                    observed.view(),
                    &bounds,
                    (repeats, self.source),
                )
            }
            None => self.grid.write_csv(
                path,
                tensor,
                observed.view(),
                bounds,
                (repeats, self.source),
            ),
        }?;
        Ok(Extras::default())
    }

    /// Pictures cannot hold a sign, so they get the absolute value of each outlier.
    fn write_outliers<T: Number>(
        &self,
        path: &Path,
        outliers: ArrayViewD<T>,
        observed: impl FnOnce() -> ArrayD<bool>,
    ) -> Result<Extras> {
        let output = Self {
            levels: self.levels.for_differences(),
            long_integers: None,
            source: None,
            ..*self
        };
        if is_picture(path) {
            let magnitudes = outliers.mapv(|outlier| outlier.into().abs());
            return output.write(path, magnitudes.view(), observed);
        }
        output.write(path, outliers, observed)
    }
}
