//! The array to compress: its measurements, and the cells that are set aside.

use super::{Amendments, MOST_KEPT};
use crate::backend::{Engine, Storage, on_engine};
use crate::data::{Element, Floats, convert};
use crate::error::{Error, Result};
use crate::model::tucker::{Tucker, hooi};

/// The share of the allowed error that truncation may use. Rounding drops the rest more cheaply.
const TRUNCATION: f64 = 0.2;
/// The rounds that fill the cells set aside, and the momentum between rounds.
const FILLS: u32 = 24;
const MOMENTUM: f64 = 0.8;

pub(crate) struct Source<'a> {
    values: Vec<f64>,
    pub shape: &'a [usize],
    pub element: Element,
    pub set_aside: Amendments,
    /// The least and greatest measurement, and their root mean square. All are 0 if there is none.
    pub range: [f64; 2],
    pub size: f64,
}

impl<'a> Source<'a> {
    /// Sets aside what is not finite, and what `is_missing`.
    pub fn new(
        values: Vec<f64>,
        shape: &'a [usize],
        element: Element,
        is_missing: impl Fn(f64) -> bool,
    ) -> Result<Self> {
        let mut source = Self {
            set_aside: set_aside(&values, is_missing)?,
            values,
            shape,
            element,
            range: [0.0; 2],
            size: 0.0,
        };
        let kept = &source.set_aside.kept;
        if let (Some(_), Some(value)) = (
            element.integer_range(),
            kept.iter().find(|value| !value.is_finite()),
        ) {
            return Err(Error::data(format!(
                "the array has {value}, which {element} cannot hold"
            )));
        }
        let ends = source.measured().map(|(_, value)| [value; 2]);
        source.range = ends
            .reduce(|all, one| [all[0].min(one[0]), all[1].max(one[1])])
            .unwrap_or_default();
        source.size = source.errors(|_| 0.0).0;
        Ok(source)
    }

    /// Each cell that is not set aside, with its value.
    pub fn measured(&self) -> impl Iterator<Item = (usize, f64)> {
        let cells = self.values.iter().copied().enumerate();
        cells.filter(|&(cell, _)| self.set_aside.marks.get(cell).is_none_or(|&mark| mark == 0))
    }

    pub fn cells(&self) -> usize {
        self.values.len()
    }

    pub fn largest(&self) -> f64 {
        self.range[1].max(-self.range[0]).max(f64::MIN_POSITIVE)
    }

    /// A power of two that brings the values within the range of f32. Dividing by it is exact.
    pub(super) fn unit(&self) -> f64 {
        self.largest().log2().floor().exp2()
    }

    /// The root mean square and the greatest of the errors, over the measurements.
    pub fn errors(&self, decoded: impl Fn(usize) -> f64) -> (f64, f64) {
        let (unit, mut squares, mut count, mut worst) = (self.largest(), 0.0, 0.0f64, 0.0f64);
        for (cell, value) in self.measured() {
            let error = (decoded(cell) - value).abs();
            (squares, count, worst) = (
                squares + (error / unit).powi(2),
                count + 1.0,
                worst.max(error),
            );
        }
        (unit * (squares / count.max(1.0)).sqrt(), worst)
    }

    /// A HOSVD that leaves most of `allowed`, a root mean square, to the rounding.
    pub(super) fn decompose(&self, engine: &Engine, allowed: f64) -> Result<Tucker<f64>> {
        self.hosvd(engine, self.filled(engine, allowed)?, allowed)
    }

    /// Returns the values with the cells set aside filled smoothly, since an edge there would cost many
    /// bits. Each round fills them from a HOSVD whose core is soft-thresholded less than the last.
    fn filled(&self, engine: &Engine, allowed: f64) -> Result<Vec<f64>> {
        let (mut filled, marks) = (self.values.clone(), &self.set_aside.marks);
        let cells: Vec<usize> = (0..marks.len()).filter(|&cell| marks[cell] > 0).collect();
        if cells.is_empty() {
            return Ok(filled);
        }
        let count = (self.cells() - cells.len()) as f64;
        let mean: f64 = self.measured().map(|(_, value)| value / count).sum();
        cells.iter().for_each(|&cell| filled[cell] = mean);
        let first = self.errors(|_| mean).0 * (self.cells() as f64).sqrt() / 16.0;
        let first = first.min(f64::MAX);
        let last = (2.0 * allowed).max(1e-8 * first).max(f64::MIN_POSITIVE);
        let mut before = vec![mean; cells.len()];
        for round in (1..=FILLS).filter(|_| last < first) {
            let shrink = first * (last / first).powf(f64::from(round) / f64::from(FILLS));
            let mut model = self.hosvd(engine, filled.clone(), allowed)?;
            let unit = self.unit();
            model
                .core
                .mapv_inplace(|entry| (entry - entry.clamp(-shrink, shrink)) / unit);
            let smooth: Vec<f64> = on_engine!(engine, |backend| convert(
                backend.read_at(&model.expand_on(&backend), &cells)?
            ));
            let momentum = if round > 1 { MOMENTUM } else { 0.0 };
            for ((&cell, before), smooth) in cells.iter().zip(&mut before).zip(smooth) {
                filled[cell] = unit * smooth + momentum * (unit * smooth - *before);
                *before = unit * smooth;
            }
        }
        Ok(filled)
    }

    fn hosvd(&self, engine: &Engine, mut values: Vec<f64>, allowed: f64) -> Result<Tucker<f64>> {
        // Singular values below the root of the rounding error are noise, so fine requests keep them all.
        let tolerance = Some(TRUNCATION * allowed / self.size.max(f64::MIN_POSITIVE))
            .filter(|&tolerance| tolerance > engine.resolution())
            .unwrap_or(-1.0);
        let unit = self.unit();
        values.iter_mut().for_each(|value| *value /= unit);
        let size = hooi::Size::Error(tolerance);
        let mut model = hooi::hosvd(engine, Floats::F64(values), self.shape, &size)?;
        model.core *= unit;
        Ok(model)
    }
}

fn set_aside(values: &[f64], is_missing: impl Fn(f64) -> bool) -> Result<Amendments> {
    let mut aside = Amendments::default();
    for (cell, &value) in values.iter().enumerate() {
        if value.is_finite() && !is_missing(value) {
            continue;
        }
        let same = |&kept: &f64| kept == value || (kept.is_nan() && value.is_nan());
        let place = aside.kept.iter().position(same).unwrap_or_else(|| {
            aside.kept.push(value);
            aside.kept.len() - 1
        });
        if place >= MOST_KEPT {
            return Err(Error::data(format!(
                "at most {MOST_KEPT} distinct values can stand for a missing one"
            )));
        }
        aside.marks.resize(values.len(), 0);
        aside.marks[cell] = place as u8 + 1;
    }
    Ok(aside)
}
