//! Which entries of an array or a video the solver may see: `--mask` and `--keep`.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use ndarray::{ArrayD, ArrayView2, Axis};

use crate::common::draw;
use crate::files::kind::Kind;
use crate::files::{npy, picture};

/// The file of `--mask` or `--never`. An image is shaped to broadcast against `shape`, or against
/// its frames.
pub fn read(path: &Option<PathBuf>, shape: &[usize]) -> Result<Option<ArrayD<bool>>> {
    let read = |path: &PathBuf| match Kind::of(path)? {
        Kind::Image => picture::read_mask(path, &shape[shape.len().saturating_sub(3)..]),
        _ => npy::read_mask(path),
    };
    path.as_ref().map(read).transpose()
}

/// A mask of the full `shape`, thinned by `--keep`. Each index of the first mode, counted from
/// `first`, has its own draws, so that a video is hidden alike however it is cut into windows.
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

/// True in the cells at the rows of `indices`.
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
