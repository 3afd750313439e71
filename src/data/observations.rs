//! The known entries of a tensor, in a dense array or in a list.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayView, ArrayView1, ArrayView2, ArrayViewD, Dimension};
use rayon::prelude::*;

use super::axis::{self, Axis, Role, Variable};
use super::{AnyView, Indexer, Real, format_shape, number_folds};
use crate::error::{Error, Result};

/// The most modes of a tensor.
const MOST_MODES: usize = 32;

/// The known entries of a tensor: the input of [`Completion`](crate::Completion).
///
/// An array in C order is borrowed; any other layout is copied once.
///
/// ```
/// use modefold::Observations;
/// use modefold::ndarray::array;
///
/// let cells = array![[0, 0], [0, 0], [1, 2]];
/// let seen = Observations::from_cells(&[2, 3], cells.view(), array![4.0, 6.0, 1.0].view())?;
/// assert_eq!(seen.shape(), [2, 3]);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone)]
pub struct Observations<'a> {
    shape: Vec<usize>,
    source: Source<'a>,
    mask: Option<Cow<'a, [bool]>>,
    /// The cells to leave missing.
    pub(crate) never: Option<Vec<bool>>,
    pub(crate) axes: Vec<Axis>,
    /// The name of each mode, with the labels of its indices.
    pub(crate) labels: Vec<(String, Vec<String>)>,
    /// The name of the column that the values came from.
    pub(crate) value_name: Option<String>,
    /// The validation fold of each listed observation, numbered without gaps.
    pub(crate) folds: Option<Vec<u32>>,
    /// Each cell's first guess, or NaN, if any has one. Only the departure from it is modelled.
    pub(crate) first_guesses: Option<Arc<[f64]>>,
}

#[derive(Clone)]
enum Source<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
    Listed(Listed),
}

/// Observations in ascending order of their cell's number in C order. A cell may repeat.
#[derive(Clone, Default)]
pub(crate) struct Listed {
    pub cells: Vec<usize>,
    pub values: Vec<f64>,
}

impl FromIterator<(usize, f64)> for Listed {
    fn from_iter<I: IntoIterator<Item = (usize, f64)>>(pairs: I) -> Self {
        let (cells, values) = pairs.into_iter().unzip();
        Self { cells, values }
    }
}

impl std::fmt::Debug for Observations<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Observations")
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}

fn in_c_order<T: Copy>(view: ArrayViewD<'_, T>) -> Cow<'_, [T]> {
    view.to_slice().map_or_else(
        || {
            view.as_standard_layout()
                .into_owned()
                .into_raw_vec_and_offset()
                .0
                .into()
        },
        Cow::Borrowed,
    )
}

fn broadcast<'a>(
    name: &str,
    flags: ArrayViewD<'a, bool>,
    shape: &[usize],
) -> Result<Cow<'a, [bool]>> {
    match flags.broadcast(shape) {
        Some(_) if flags.shape() == shape => Ok(in_c_order(flags)),
        Some(spread) => Ok(in_c_order(spread).into_owned().into()),
        None => Err(Error::data(format!(
            "{name}'s shape, {}, does not broadcast to the data's, {}",
            format_shape(flags.shape()),
            format_shape(shape)
        ))),
    }
}

impl<'a> Observations<'a> {
    /// The entries of an array that are not NaN.
    pub fn from_array<T: Real, D: Dimension>(values: ArrayView<'a, T, D>) -> Self {
        let shape = values.shape().to_vec();
        let source = match T::erase(values.into_dyn()) {
            AnyView::F32(view) => Source::F32(in_c_order(view)),
            AnyView::F64(view) => Source::F64(in_c_order(view)),
        };
        Self::of(shape, source)
    }

    fn of(shape: Vec<usize>, source: Source<'a>) -> Self {
        Self {
            axes: vec![Axis::default(); shape.len()],
            shape,
            source,
            mask: None,
            never: None,
            labels: Vec::new(),
            value_name: None,
            folds: None,
            first_guesses: None,
        }
    }

    /// The entries that are not NaN and where `mask`, broadcast as in NumPy, is true.
    ///
    /// # Errors
    /// If the mask does not broadcast to the array's shape.
    pub fn from_masked<T: Real, D: Dimension, E: Dimension>(
        values: ArrayView<'a, T, D>,
        mask: ArrayView<'a, bool, E>,
    ) -> Result<Self> {
        let mask = broadcast("the mask", mask.into_dyn(), values.shape())?;
        Ok(Self {
            mask: Some(mask),
            ..Self::from_array(values)
        })
    }

    /// One observation for each row of `indices`. A cell may be observed many times, and NaN values
    /// are passed over.
    ///
    /// # Errors
    /// If the lengths disagree, or an index is outside `shape`.
    pub fn from_cells(
        shape: &[usize],
        indices: ArrayView2<usize>,
        values: ArrayView1<f64>,
    ) -> Result<Self> {
        if indices.nrows() != values.len() {
            return Err(Error::data(format!(
                "there are {} rows of indices and {} values",
                indices.nrows(),
                values.len()
            )));
        }
        let cells = Indexer::checked(shape)?.cells(indices)?;
        let mut pairs: Vec<_> = cells
            .into_iter()
            .zip(values.iter().copied())
            .filter(|pair| !pair.1.is_nan())
            .collect();
        pairs.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        Ok(Self::from_listed(shape, pairs.into_iter().collect()))
    }

    /// As [`Observations::from_cells`], with the validation fold of each row.
    ///
    /// # Errors
    /// As for [`Observations::from_cells`], and unless there are two folds or more.
    pub fn from_cells_in_folds(
        shape: &[usize],
        indices: ArrayView2<usize>,
        values: ArrayView1<f64>,
        folds: &[usize],
    ) -> Result<Self> {
        let seen = Self::from_cells(shape, indices, values)?;
        let cells = Indexer::new(shape).cells(indices)?;
        let mut rows: Vec<usize> = (0..values.len().min(folds.len()))
            .filter(|&row| !values[row].is_nan())
            .collect();
        rows.sort_by(|&a, &b| {
            cells[a]
                .cmp(&cells[b])
                .then(values[a].total_cmp(&values[b]))
        });
        let numbered = number_folds(
            rows.iter().map(|&row| folds[row]),
            folds.len(),
            values.len(),
        )?;
        Ok(Self {
            folds: Some(numbered),
            ..seen
        })
    }

    /// Names each mode and labels its indices, for messages and saved models. Labels that are all
    /// numbers, or all dates or times, are the mode's coordinates too.
    #[must_use]
    pub fn with_labels(mut self, modes: Vec<(String, Vec<String>)>) -> Self {
        for ((axis, &size), (_, labels)) in self.axes.iter_mut().zip(&self.shape).zip(&modes) {
            let read = || axis::rising(crate::text::labels::coordinates(labels)?, size);
            axis.coordinates = axis.coordinates.take().or_else(read);
        }
        self.labels = modes;
        self
    }

    /// Names the values, so that a saved model can find their column in other tables.
    #[must_use]
    pub fn with_value_name(mut self, name: &str) -> Self {
        self.value_name = Some(name.into());
        self
    }

    /// Places a mode's indices, such as times that are not evenly spaced.
    ///
    /// # Errors
    /// Unless there is one for each index of the mode, and they rise or fall throughout.
    pub fn with_coordinates(mut self, mode: usize, coordinates: &[f64]) -> Result<Self> {
        let rising = self
            .shape
            .get(mode)
            .and_then(|&size| axis::rising(coordinates.to_vec(), size));
        if rising.is_none() {
            return Err(Error::data(format!(
                "the coordinates of mode {mode} must rise or fall throughout, with one for each index of {}",
                format_shape(&self.shape)
            )));
        }
        self.axes[mode].coordinates = rising;
        Ok(self)
    }

    /// Leaves a cell missing, as NaN, where `never`, broadcast as in NumPy, is true: land in a map of
    /// the sea, for example. Such cells are not gaps to validation. Observed ones still come back.
    ///
    /// # Errors
    /// If `never` does not broadcast to the tensor's shape, or the tensor is too large to hold.
    pub fn with_never<D: Dimension>(mut self, never: ArrayView<bool, D>) -> Result<Self> {
        let cells = self.shape.iter().map(|&size| size as f64).product();
        crate::memory::admit_bytes(|| format!("a mask of {}", format_shape(&self.shape)), cells)?;
        let mut never = broadcast("never", never.into_dyn(), &self.shape)?.into_owned();
        self.visit(0..never.len(), |cell, _| never[cell] = false);
        self.never = Some(never);
        Ok(self)
    }

    /// The tensor's shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn from_listed(shape: &[usize], listed: Listed) -> Self {
        Self::of(shape.to_vec(), Source::Listed(listed))
    }

    /// A tensor with the same shape and axes, and these observations.
    pub(crate) fn replaced(&self, listed: Listed) -> Observations<'static> {
        Observations {
            axes: self.axes.clone(),
            first_guesses: self.first_guesses.clone(),
            ..Observations::from_listed(&self.shape, listed)
        }
    }

    /// The same tensor, less the observations for which `is_out` holds.
    pub(crate) fn without(&self, is_out: impl Fn(usize, f64) -> bool) -> Self {
        let mut kept = self.clone();
        if let Source::Listed(Listed { cells, values }) = &self.source {
            let places = (0..cells.len()).filter(|&at| !is_out(cells[at], values[at]));
            kept.folds =
                (self.folds.as_ref()).map(|all| places.clone().map(|at| all[at]).collect());
            kept.source = Source::Listed(places.map(|at| (cells[at], values[at])).collect());
        } else {
            let mut mask = vec![false; self.cell_count()];
            self.visit(0..mask.len(), |cell, value| {
                mask[cell] = !is_out(cell, value)
            });
            kept.mask = Some(mask.into());
        }
        kept
    }

    /// The tensor at these rising `indices` of each mode.
    pub(crate) fn sampled(&self, indices: &[Vec<usize>]) -> Observations<'static> {
        let shape: Vec<usize> = indices.iter().map(Vec::len).collect();
        let (outer, inner) = (Indexer::new(&self.shape), Indexer::new(&shape));
        let offsets = |mode: usize| {
            let mut offsets = vec![None; self.shape[mode]];
            for (at, &index) in indices[mode].iter().enumerate() {
                offsets[index] = Some(at * inner.strides[mode]);
            }
            offsets
        };
        let offsets: Vec<Vec<Option<usize>>> = (0..shape.len()).map(offsets).collect();
        let place = |cell| -> Option<usize> {
            outer
                .indices(cell)
                .zip(&offsets)
                .map(|(index, offsets)| offsets[index])
                .sum()
        };
        let sampled_guesses = |all: &Arc<[f64]>| {
            let kept = (0..all.len()).filter(|&cell| place(cell).is_some());
            kept.map(|cell| all[cell]).collect()
        };
        Observations {
            first_guesses: self.first_guesses.as_ref().map(sampled_guesses),
            axes: self
                .axes
                .iter()
                .zip(indices)
                .map(|(axis, indices)| axis.sampled(indices))
                .collect(),
            ..Observations::from_listed(&shape, self.list(place))
        }
    }

    /// The mode of a table's columns.
    pub(crate) fn column_mode(&self) -> Option<usize> {
        self.axes
            .iter()
            .position(|axis| matches!(axis.role, Role::Columns(_)))
    }

    /// Tells whether a cell is in a table's variable of which `holds` is true.
    pub(crate) fn in_variables(&self, holds: fn(&Variable) -> bool) -> impl Fn(usize) -> bool {
        let (indexer, mode) = (Indexer::new(&self.shape), self.column_mode());
        move |cell| {
            let variable =
                mode.and_then(|mode| self.axes[mode].variable(indexer.index(cell, mode)));
            variable.is_some_and(holds)
        }
    }

    /// A table's variables, or none.
    pub(crate) fn variables(&self) -> &[Variable] {
        match self.column_mode().map(|mode| &self.axes[mode].role) {
            Some(Role::Columns(variables)) => variables,
            _ => &[],
        }
    }

    pub(crate) fn has_sides(&self) -> bool {
        self.axes.iter().any(|axis| !axis.sides.is_empty())
    }

    pub(crate) fn is_never(&self, cell: usize) -> bool {
        self.never.as_ref().is_some_and(|never| never[cell])
    }

    pub(crate) fn cell_count(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn has_repeats(&self) -> bool {
        matches!(&self.source, Source::Listed(listed) if listed.cells.windows(2).any(|pair| pair[0] == pair[1]))
    }

    /// The indices of a mode that have an observation, and its `first` few in any case.
    pub(crate) fn used_indices(&self, mode: usize, first: usize) -> Vec<usize> {
        let (indexer, mut used): (_, Vec<bool>) = (
            Indexer::new(&self.shape),
            (0..self.shape[mode]).map(|index| index < first).collect(),
        );
        self.visit(0..self.cell_count(), |cell, _| {
            used[indexer.index(cell, mode)] = true
        });
        (0..used.len()).filter(|&index| used[index]).collect()
    }

    pub(crate) fn mode_name(&self, mode: usize) -> String {
        self.labels
            .get(mode)
            .map_or(format!("mode {mode}"), |(name, _)| {
                format!("mode {mode} ({name})")
            })
    }

    pub(crate) fn check_shape(&self) -> Result<()> {
        if !(2..=MOST_MODES).contains(&self.shape.len()) {
            return Err(Error::data(format!(
                "a tensor needs 2 to {MOST_MODES} modes, and this has {}",
                self.shape.len()
            )));
        }
        Ok(())
    }

    /// Calls `visit` with the cell and value of each observation in a range of cells, in order.
    #[inline]
    pub(crate) fn visit(&self, range: Range<usize>, mut visit: impl FnMut(usize, f64)) {
        let mask = self.mask.as_deref();
        match &self.source {
            Source::F32(values) => visit_dense(values, mask, range, visit),
            Source::F64(values) => visit_dense(values, mask, range, visit),
            Source::Listed(Listed { cells, values }) => {
                let [start, end] = [range.start, range.end]
                    .map(|bound| cells.partition_point(|&cell| cell < bound));
                (start..end).for_each(|at| visit(cells[at], values[at]));
            }
        }
    }

    /// Calls `visit` with each observed cell and all its values, in order.
    pub(crate) fn visit_cells(&self, mut visit: impl FnMut(usize, &[f64])) {
        let Source::Listed(Listed { cells, values }) = &self.source else {
            return self.visit(0..self.cell_count(), |cell, value| visit(cell, &[value]));
        };
        let mut start = 0;
        for run in cells.chunk_by(|a, b| a == b) {
            visit(run[0], &values[start..start + run.len()]);
            start += run.len();
        }
    }

    /// Visits all observations in parallel, in pieces that depend on the data alone.
    pub(crate) fn fold<A: Send>(
        &self,
        start: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, usize, f64) + Sync,
    ) -> Vec<A> {
        let (cells, listed) = (
            self.cell_count(),
            if let Source::Listed(listed) = &self.source {
                Some(&listed.cells)
            } else {
                None
            },
        );
        let pieces = (listed.map_or(cells, Vec::len) >> 17).clamp(1, 64);
        let bound = |piece: usize| match listed {
            _ if piece == pieces => cells,
            Some(listed) if piece > 0 => listed[piece * listed.len() / pieces],
            _ => cells / pieces * piece,
        };
        let piece = |piece: usize| {
            let mut total = start();
            self.visit(bound(piece)..bound(piece + 1), |cell, value| {
                visit(&mut total, cell, value)
            });
            total
        };
        (0..pieces).into_par_iter().map(piece).collect()
    }

    /// Lists the observations that `place` maps to a new cell. `place` must keep the order of the cells.
    pub(crate) fn list(&self, place: impl Fn(usize) -> Option<usize> + Sync) -> Listed {
        let pieces = self.fold(Vec::new, |pairs, cell, value| {
            pairs.extend(place(cell).map(|cell| (cell, value)))
        });
        pieces.into_iter().flatten().collect()
    }
}

#[inline]
fn visit_dense<T: Real>(
    values: &[T],
    mask: Option<&[bool]>,
    range: Range<usize>,
    mut visit: impl FnMut(usize, f64),
) {
    // Gathering 64 flags first avoids a mispredicted branch for every few cells.
    for start in range.clone().step_by(64) {
        let run = start..range.end.min(start + 64);
        let mut flags = [0u8; 64];
        match mask {
            Some(mask) => flags
                .iter_mut()
                .zip(&mask[run])
                .for_each(|(flag, &kept)| *flag = kept.into()),
            None => flags
                .iter_mut()
                .zip(&values[run])
                .for_each(|(flag, value)| *flag = (!value.is_nan()).into()),
        }
        let pack =
            |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let mut bits = flags
            .as_chunks()
            .0
            .iter()
            .rev()
            .fold(0, |bits, eight| bits << 8 | pack(eight));
        while bits != 0 {
            let cell = start + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            if !values[cell].is_nan() {
                visit(cell, values[cell].wide());
            }
        }
    }
}
