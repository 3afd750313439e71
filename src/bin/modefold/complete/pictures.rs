//! The page of a completion: before and after, and each mode's spectrum.

use anyhow::Result;
use modefold::{Completed, CompletionParams, Device, Report, ops};
use ndarray::{ArrayD, ArrayViewD, Axis, Zip};
use serde_json::Value;

use super::arguments::Arguments;
use super::factors;
use super::number::Number;
use crate::page::{Chart, Mark, Picture, Series};
use crate::summary;

/// A longer mode's spectrum is taken from evenly spaced slices, to keep the page quick.
const MAX_SLICES: usize = 600;

pub fn title(arguments: &Arguments) -> String {
    format!(
        "Completion of {}",
        arguments.input.file_name().unwrap_or_default().display()
    )
}

/// Slices the tensor at the middle index of every mode that is not in `kept`.
fn section<T: Copy>(mut tensor: ArrayViewD<T>, kept: &[usize]) -> ArrayD<T> {
    for mode in (0..tensor.ndim()).rev().filter(|mode| !kept.contains(mode)) {
        let middle = tensor.len_of(Axis(mode)) / 2;
        tensor = tensor.index_axis_move(Axis(mode), middle);
    }
    tensor.to_owned()
}

/// The tensors that a page draws, all of one shape.
pub struct Shown<'a, T> {
    /// The input, of which the solver saw the entries that are `observed`.
    pub given: ArrayViewD<'a, T>,
    pub observed: ArrayViewD<'a, bool>,
    pub completed: ArrayViewD<'a, T>,
    pub outliers: Option<ArrayViewD<'a, T>>,
}

impl<'a, T> Shown<'a, T> {
    pub fn of(result: &'a Completed<T>, given: &'a ArrayD<T>, observed: &'a ArrayD<bool>) -> Self {
        Self {
            given: given.view(),
            observed: observed.view(),
            completed: result.array(),
            outliers: result.outliers(),
        }
    }
}

pub fn write_page<T: Number>(
    arguments: &Arguments,
    report: &Value,
    fitted: &Report<CompletionParams>,
    Shown {
        given,
        observed,
        completed,
        outliers,
    }: &Shown<T>,
    names: &[&str],
) -> Result<()> {
    let Some(path) = &arguments.solver.report else {
        return Ok(());
    };
    let mut page = summary::open_page(&title(arguments), report);
    factors::draw(&mut page, fitted)?;
    let shape = given.shape();
    let name = |mode: usize| {
        names
            .get(mode)
            .map_or(format!("mode {mode}"), |name| name.to_string())
    };
    let mut longest: Vec<usize> = (0..shape.len()).collect();
    longest.sort_by_key(|&mode| std::cmp::Reverse(shape[mode]));
    let coloured = shape.len() > 2 && shape[shape.len() - 1] == 3 && fitted.params.bounds.is_some();

    // The views are observed, completed and, if values were hidden from the solver, original.
    let views = |modes: &[usize]| {
        let numbers =
            |tensor: ArrayViewD<T>| section(tensor, modes).mapv(|value| value.into() as f32);
        let original = numbers(given.view());
        let seen = Zip::from(&original)
            .and(&section(observed.view(), modes))
            .map_collect(|&value, &observed| if observed { value } else { f32::NAN });
        let has_hidden_values = original
            .iter()
            .zip(&seen)
            .any(|(original, seen)| original.is_finite() && seen.is_nan());
        let mut views = vec![("observed", seen), ("completed", numbers(completed.view()))];
        views.extend(has_hidden_values.then_some(("original", original)));
        views.extend(
            outliers
                .clone()
                .filter(|_| modes.len() > 1)
                .map(|outliers| ("size of outliers", numbers(outliers).mapv(f32::abs))),
        );
        views
    };
    let modes = if coloured {
        (shape.len() - 3..shape.len()).collect()
    } else {
        longest[..2].to_vec()
    };
    let slices = views(&modes);
    let range = slices[1]
        .1
        .iter()
        .fold((f32::INFINITY, f32::NEG_INFINITY), |(low, high), &value| {
            (low.min(value), high.max(value))
        });
    let pictures: Vec<Picture> = slices
        .iter()
        .map(|(caption, values)| Picture {
            caption,
            values: values.view(),
            range,
        })
        .collect();
    page.pictures(
        &format!(
            "The middle slice: {} by {}",
            name(modes[0].min(modes[1])),
            name(modes[0].max(modes[1]))
        ),
        &pictures,
    )?;
    if !coloured {
        let line = |(name, values): (&str, ArrayD<f32>)| Series {
            name: name.into(),
            points: values
                .iter()
                .enumerate()
                .map(|(at, &value)| (at as f64, value.into()))
                .collect(),
            mark: if name == "observed" {
                Mark::Points
            } else {
                Mark::Line
            },
        };
        let series = views(&longest[..1]).into_iter().map(line).collect();
        page.chart(&Chart {
            title: "The middle series",
            x_label: &name(longest[0]),
            y_label: "value",
            series,
            ..Chart::default()
        })?;
    }

    let sample = completed.slice_each_axis(|axis| {
        ndarray::Slice::new(0, None, axis.len.div_ceil(MAX_SLICES) as isize)
    });
    // Cells that were to stay missing count as 0.
    let sample = sample.mapv(|value| if value.is_nan() { 0.0 } else { value.into() });
    let spectrum = |mode: usize| -> Result<(String, Vec<f64>)> {
        let unfolding = ops::unfold(&Device::cpu(), sample.view(), mode)?;
        let short = if unfolding.nrows() <= unfolding.ncols() {
            unfolding.view()
        } else {
            unfolding.t()
        };
        let gram = ops::matmul(&Device::cpu(), short, short.t())?;
        Ok((
            name(mode),
            ops::svd(&Device::cpu(), gram.view())?
                .s
                .iter()
                .map(|square: &f64| square.sqrt())
                .collect(),
        ))
    };
    summary::spectra_chart(
        &mut page,
        "Each mode's spectrum",
        (0..shape.len()).map(spectrum).collect::<Result<_>>()?,
    )?;
    summary::close_page(page, report, &fitted.history, path)
}
