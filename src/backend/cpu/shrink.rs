//! A spectral prox fused with its relaxation, one cache-sized tile at a time and in place.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef};
use rayon::prelude::*;

use super::product::{multiply, view, view_mut};
use super::{Cpu, CpuReal, add_pairs, entrywise};
use crate::backend::{Entrywise, Side, SpectralMap};

/// Entries of a tile: three of them and the map stay in the second-level cache.
const TILE_LEN: usize = 40_000;

/// A part of one matrix of the layout that spans its whole decomposed side.
struct Tile<'a, T> {
    index: usize,
    state: MatMut<'a, T>,
    anchor: MatRef<'a, T>,
}

pub(super) fn run<T: CpuReal>(
    map: &SpectralMap<Cpu<T>>,
    relax: Entrywise,
    state: &mut [T],
    anchor: &[T],
) -> [f64; 2] {
    let [_, rows, cols] = map.layout.shape;
    let (order, side) = (map.layout.order(), map.layout.side);
    let span = (TILE_LEN / order).max(128).next_multiple_of(64);
    let mut tiles = Vec::new();
    for (index, state) in state.chunks_mut(rows * cols).enumerate() {
        let (mut state, mut anchor) = (
            view_mut(state, rows, cols, cols),
            view(&map.layout.matrices(), index, anchor),
        );
        loop {
            let left = if side == Side::Left {
                state.ncols()
            } else {
                state.nrows()
            };
            if left <= span + span / 2 {
                tiles.push(Tile {
                    index,
                    state,
                    anchor,
                });
                break;
            }
            let (states, anchors) = match side {
                Side::Left => (state.split_at_col_mut(span), anchor.split_at_col(span)),
                Side::Right => (state.split_at_row_mut(span), anchor.split_at_row(span)),
            };
            tiles.push(Tile {
                index,
                state: states.0,
                anchor: anchors.0,
            });
            (state, anchor) = (states.1, anchors.1);
        }
    }
    let least = (TILE_LEN / (rows * cols)).max(1);
    let sums = tiles
        .into_par_iter()
        .with_min_len(least)
        .map_init(Vec::new, |buffer, tile| {
            shrink_tile(map, relax, tile, buffer)
        });
    add_pairs(sums.collect::<Vec<_>>())
}

fn shrink_tile<T: CpuReal>(
    map: &SpectralMap<Cpu<T>>,
    relax: Entrywise,
    tile: Tile<T>,
    buffer: &mut Vec<T>,
) -> [f64; 2] {
    let Tile {
        index,
        mut state,
        anchor,
    } = tile;
    let (rows, cols) = state.shape();
    buffer.resize(buffer.len().max(2 * rows * cols), T::of(0.0));
    let (shrunk, thin) = buffer.split_at_mut(rows * cols);

    let through = |which: usize, source: MatRef<T>, out: &mut [T]| {
        let factor = view(&map.factors[which].0, index, map.factors[which].1);
        let (a, b) = match map.layout.side {
            Side::Left => (factor, source),
            Side::Right => (source, factor.transpose()),
        };
        multiply(
            view_mut(out, a.nrows(), b.ncols(), b.ncols()),
            Accum::Replace,
            a,
            b,
            1.0,
            false,
        );
        (a.nrows(), b.ncols())
    };
    if map.factors.len() == 1 {
        through(0, state.rb(), shrunk);
    } else {
        let (rows, cols) = through(0, state.rb(), thin);
        through(
            1,
            MatRef::from_row_major_slice(&thin[..rows * cols], rows, cols),
            shrunk,
        );
    }

    add_pairs(shrunk.chunks(cols).enumerate().map(|(row, shrunk)| {
        let state = state
            .rb_mut()
            .row_mut(row)
            .try_as_row_major_mut()
            .expect("rows are contiguous");
        let anchor = anchor
            .row(row)
            .try_as_row_major()
            .expect("rows are contiguous");
        entrywise::apply(relax, state.as_slice_mut(), &[anchor.as_slice(), shrunk])
    }))
}
