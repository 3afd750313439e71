//! Writes a tensor in the format that its path names.

use std::path::Path;

use anyhow::{Result, bail};
use modefold::{Completed, Element};
use ndarray::{Array3, ArrayViewD, Axis, Ix3};

use super::Arguments;
use crate::common::Usage;
use crate::files::frame_format::{Format, FrameRate, Size};
use crate::files::grid::{Grid, Repeats};
use crate::files::kind::Kind;
use crate::files::video::VideoWriter;
use crate::files::{npy, picture};

/// An element of an array that the command completes.
pub trait Number: modefold::Real + Into<f64> + Default {
    const MISSING: Self;
}

impl Number for f32 {
    const MISSING: Self = Self::NAN;
}

impl Number for f64 {
    const MISSING: Self = Self::NAN;
}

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

/// A grey or colour frame as bytes of red, green and blue.
pub fn rgb<T: Number>(frame: ArrayViewD<T>) -> Result<Array3<u8>> {
    let frame = if frame.ndim() == 2 {
        frame.insert_axis(Axis(2))
    } else {
        frame
    }
    .into_dimensionality::<Ix3>()?;
    let (height, width, channels) = frame.dim();
    Ok(Array3::from_shape_fn(
        (height, width, 3),
        |(row, col, channel)| frame[[row, col, channel % channels]].into().round() as u8,
    ))
}

/// How to write a tensor, whatever the format.
pub struct Output<'a> {
    /// The element type of a `.npy` file, and that of a picture.
    pub elements: [Element; 2],
    pub rate: FrameRate,
    pub grid: Grid<'a>,
}

impl Output<'_> {
    /// The completed tensor, with its bounds and outliers if there are any.
    pub fn write_result<T: Number>(
        &self,
        arguments: &Arguments,
        result: &Completed<T>,
        observed: impl Fn() -> ndarray::ArrayD<bool>,
        repeats: &Repeats,
    ) -> Result<()> {
        let bounds: Vec<ArrayViewD<T>> = result.lower().into_iter().chain(result.upper()).collect();
        match Kind::of(&arguments.output)? {
            Kind::Table => self.grid.write_csv(
                &arguments.output,
                result.array(),
                observed().view(),
                &bounds,
                repeats,
            )?,
            _ => self.write(&arguments.output, result.array(), &observed)?,
        }
        for (path, bound) in arguments.interval_paths(false).iter().zip(bounds) {
            self.write(path, bound, &observed)?;
        }
        match arguments.outliers.as_ref().zip(result.outliers()) {
            Some((path, outliers)) => self.write_outliers(path, outliers, observed),
            None => Ok(()),
        }
    }

    /// `observed` is called for a table, whose rows say whether they were filled.
    pub fn write<T: Number>(
        &self,
        path: &Path,
        tensor: ArrayViewD<T>,
        observed: impl FnOnce() -> ndarray::ArrayD<bool>,
    ) -> Result<()> {
        match Kind::of(path)? {
            Kind::Npy => npy::write(path, tensor, self.elements[0]),
            Kind::Image => picture::write(path, tensor, self.elements[1]),
            Kind::Table => {
                self.grid
                    .write_csv(path, tensor.view(), observed().view(), &[], &Repeats::new())
            }
            Kind::Video => {
                let size = Size::new(tensor.shape()[2], tensor.shape()[1])?;
                let mut writer = VideoWriter::create(
                    path,
                    Format {
                        size,
                        rate: self.rate,
                    },
                )?;
                tensor
                    .outer_iter()
                    .try_for_each(|frame| writer.write_frame(rgb(frame)?.view()))?;
                writer.finish()
            }
        }
    }

    /// Pictures cannot hold a sign, so they get the size of each outlier.
    fn write_outliers<T: Number>(
        &self,
        path: &Path,
        outliers: ArrayViewD<T>,
        observed: impl FnOnce() -> ndarray::ArrayD<bool>,
    ) -> Result<()> {
        match Kind::of(path)? {
            Kind::Image | Kind::Video => self.write(
                path,
                outliers.mapv(|outlier| outlier.into().abs()).view(),
                observed,
            ),
            _ => self.write(path, outliers, observed),
        }
    }
}
