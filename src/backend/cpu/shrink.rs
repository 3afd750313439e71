//! A spectral prox fused with its relaxation, one cache-sized tile at a time and in place.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef};
use rayon::prelude::*;

use super::pieces::add_pairs;
use super::product::{view, view_mut};
use super::simd::CpuReal;
use super::skinny::{Ahead, Outer};
use super::{Cpu, entrywise};
use crate::backend::{Entrywise, Side, SpectralMap};

/// Entries of a tile: five of them, with the next tile's, stay in the second-level cache.
const TILE_LEN: usize = 18_000;
/// Tiles that a thread takes in a row, each fetched while the one before is multiplied.
const STREAK: usize = 8;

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
    let span = (TILE_LEN / order).max(96).next_multiple_of(48);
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
    let streak = |buffer: &mut Vec<T>, mut tiles: &mut [Tile<T>]| {
        let mut sums = [0.0; 2];
        while let Some(tile) = tiles.split_off_first_mut() {
            let ahead = tiles
                .first()
                .map(|next| Ahead::of(&[next.state.rb(), next.anchor]))
                .unwrap_or_default();
            sums = add_pairs([sums, shrink_tile(map, relax, tile, buffer, ahead)]);
        }
        sums
    };
    let streaks = tiles.par_chunks_mut(STREAK.max(TILE_LEN / (rows * cols)));
    add_pairs(streaks.map_init(Vec::new, streak).collect::<Vec<_>>())
}

fn shrink_tile<T: CpuReal>(
    map: &SpectralMap<Cpu<T>>,
    relax: Entrywise,
    tile: &mut Tile<T>,
    buffer: &mut Vec<T>,
    ahead: Ahead,
) -> [f64; 2] {
    let Tile {
        index,
        state,
        anchor,
    } = tile;
    let (rows, cols) = state.shape();
    buffer.resize(buffer.len().max(2 * rows * cols), T::of(0.0));
    let (shrunk, thin) = buffer.split_at_mut(rows * cols);
    let through = |which: usize, source: MatRef<T>, out: &mut [T], ahead: Ahead| {
        let factor = view(&map.factors[which].0, *index, map.factors[which].1);
        let (a, b) = match map.layout.side {
            Side::Left => (factor, source),
            // The whole map is symmetric.
            Side::Right if map.factors.len() == 1 => (source, factor),
            Side::Right => (source, factor.transpose()),
        };
        let out = view_mut(out, a.nrows(), b.ncols(), b.ncols());
        Outer {
            out,
            a,
            b,
            factor: 1.0,
            adds: false,
            lower: false,
        }
        .run(ahead);
        (a.nrows(), b.ncols())
    };
    if map.factors.len() == 1 {
        through(0, state.as_ref(), shrunk, ahead);
    } else {
        let (rows, cols) = through(0, state.as_ref(), thin, Ahead::default());
        through(
            1,
            MatRef::from_row_major_slice(&thin[..rows * cols], rows, cols),
            shrunk,
            ahead,
        );
    }
    let rows = shrunk
        .chunks(cols)
        .zip(state.rb_mut().row_iter_mut())
        .zip(anchor.row_iter());
    add_pairs(rows.map(|((shrunk, state), anchor)| {
        let state = state.try_as_row_major_mut().expect("rows are contiguous");
        let anchor = anchor.try_as_row_major().expect("rows are contiguous");
        entrywise::apply(relax, state.as_slice_mut(), &[anchor.as_slice(), shrunk])
    }))
}
