//! Which entries of an array or a video the solver may see: `--mask`, `--holes`, `--keep` and `--na`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use modefold::Element;
use modefold::internal::is_named;
use ndarray::{ArrayD, ArrayView2, Axis};

use super::number::Number;
use crate::common::draw;
use crate::files::frame_format::{FrameRange, Size};
use crate::files::kind::Kind;
use crate::files::video::VideoReader;
use crate::files::{npy, picture};

/// Reads the file of `--mask`, `--holes` or `--never`. An image is shaped to broadcast against
/// `shape`, or against its frames.
pub fn read(path: &Option<PathBuf>, shape: &[usize]) -> Result<Option<ArrayD<bool>>> {
    let read = |path: &PathBuf| match Kind::of(path)? {
        Kind::Image => picture::read_mask(path, &shape[shape.len().saturating_sub(3)..]),
        Kind::Video if shape.len() == 3 => {
            Ok(of_video(path, FrameRange::default(), None)?.remove_axis(Axis(3)))
        }
        Kind::Video => of_video(path, FrameRange::default(), None),
        _ => npy::read_mask(path),
    };
    path.as_ref().map(read).transpose()
}

/// Reads a mask of frames x height x width x 1. Codecs blur, so it is true above half of its brightest.
pub fn of_video(path: &Path, range: FrameRange, size: Option<Size>) -> Result<ArrayD<bool>> {
    let mut reader = VideoReader::open(path, range, size)?;
    let (size, shift) = (reader.format().size, 8 * u8::from(reader.format().is_deep));
    let mut levels = ArrayD::zeros(vec![0, size.height, size.width]);
    while let Some(frame) = reader.next_frame()? {
        let brightest = frame.fold_axis(Axis(2), 0, |&most: &u8, &level| {
            most.max((level >> shift) as u8)
        });
        levels.push(Axis(0), brightest.into_dyn().view())?;
    }
    let half = levels.iter().max().map_or(0, |brightest| brightest / 2);
    Ok(levels.mapv(|level| level > half).insert_axis(Axis(3)))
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
