//! Which entries of an array or a video the solver may see: `--mask`, `--holes`, `--keep` and `--na`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use modefold::Element;
use modefold::internal::is_named;
use ndarray::{ArrayD, ArrayView2, Axis};

use super::number::Number;
use crate::common::draw;
use crate::files::kind::Kind;
use crate::files::{npy, picture};

/// Reads the file of `--mask`, `--holes` or `--never`. An image is shaped to broadcast against
/// `shape`, or against its frames.
pub fn read(path: &Option<PathBuf>, shape: &[usize]) -> Result<Option<ArrayD<bool>>> {
    let read = |path: &PathBuf| match Kind::of(path)? {
        Kind::Image => picture::read_mask(path, &shape[shape.len().saturating_sub(3)..]),
        _ => npy::read_mask(path),
    };
    path.as_ref().map(read).transpose()
}

/// Broadcasts a mask to `shape` and thins it by `--keep`. Each index of the first mode, counted
/// from `first`, has a random stream, so a video's mask does not depend on its windows.
pub fn spread(
    mask: Option<ArrayD<bool>>,
    shape: &[usize],
    keep: Option<f64>,
    seed: u64,
    first: usize,
) -> Result<ArrayD<bool>> {
    let mut mask = match mask {
        Some(mask) if mask.shape() == shape => mask,
        Some(mask) => match mask.broadcast(shape) {
            Some(spread) => spread.as_standard_layout().into_owned(),
            None => {
                return Err(anyhow!(
                    "the mask's shape, {:?}, does not broadcast to the data's, {shape:?}",
                    mask.shape()
                ));
            }
        },
        None => ArrayD::from_elem(shape, true),
    };
    if let Some(fraction) = keep.filter(|_| !shape.is_empty()) {
        for (mut slice, stream) in mask.axis_iter_mut(Axis(0)).zip(first as u64..) {
            let draws = draw(seed, stream, fraction, slice.len());
            slice
                .iter_mut()
                .zip(draws)
                .for_each(|(kept, drawn)| *kept &= drawn);
        }
    }
    Ok(mask)
}

/// Sets the entries under `holes` to NaN, so that they are neither fitted nor scored.
pub fn blank<T: Number>(values: &mut ArrayD<T>, holes: ArrayD<bool>) -> Result<()> {
    let holes = spread(Some(holes), values.shape(), None, 0, 0)?;
    values.zip_mut_with(&holes, |value, &hole| {
        if hole {
            *value = T::MISSING;
        }
    });
    Ok(())
}

/// Sets the entries that equal a `--na` value to NaN.
pub fn blank_named<T: Number>(values: &mut ArrayD<T>, element: Element, named: &[f64]) {
    if named.is_empty() {
        return;
    }
    values.mapv_inplace(|value| match is_named(value.into(), element, named) {
        true => T::MISSING,
        false => value,
    });
}

/// Returns a mask that is true at each cell listed in a row of `indices`.
pub fn of_cells(shape: &[usize], indices: ArrayView2<usize>) -> Result<ArrayD<bool>> {
    let (cells, mut flags) = (shape.iter().product(), Vec::new());
    flags
        .try_reserve_exact(cells)
        .with_context(|| format!("a tensor of {shape:?} is too large to hold"))?;
    flags.resize(cells, false);
    let mut flags = ArrayD::from_shape_vec(shape, flags)?;
    indices
        .outer_iter()
        .for_each(|index| flags[&index.to_vec()[..]] = true);
    Ok(flags)
}
