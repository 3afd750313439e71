//! Unfolding: a transpose of runs, blocked so that both sides stay in cache.

use ndarray::{ArrayViewMut3, Axis};
use rayon::prelude::*;

use super::pieces::GRAIN;
use super::simd::CpuReal;
use crate::backend::ModeView;

pub(super) fn run<T: CpuReal>(view: ModeView, source: &[T], out: &mut [T]) {
    let out =
        ArrayViewMut3::from_shape((view.size, view.before, view.after), &mut out[..view.len()])
            .expect("the length matches");
    split(view, source, out, [0, 0]);
}

/// `origin` is where `out` starts, along the mode and along the modes before it.
fn split<T: CpuReal>(view: ModeView, source: &[T], mut out: ArrayViewMut3<T>, origin: [usize; 2]) {
    let (sizes, befores, after) = out.dim();
    if out.len() > GRAIN / 4 && sizes.max(befores) > 1 {
        let axis = usize::from(befores > sizes);
        let (half, parallel) = (out.len_of(Axis(axis)) / 2, out.len() > 2 * GRAIN);
        let mut further = origin;
        further[axis] += half;
        let (first, second) = out.split_at(Axis(axis), half);
        let halves = [(first, origin), (second, further)];
        let descend = |(out, origin)| split(view, source, out, origin);
        return if parallel {
            halves.into_par_iter().for_each(descend)
        } else {
            halves.into_iter().for_each(descend)
        };
    }
    let start = (origin[1] * view.size + origin[0]) * after;
    if let Some(out) = out.as_slice_mut().filter(|_| after == 1 && befores < sizes) {
        // Keep the long side innermost.
        for before in 0..befores {
            for (row, &entry) in out
                .chunks_exact_mut(befores)
                .zip(&source[start + before * view.size..])
            {
                row[before] = entry;
            }
        }
        return;
    }
    for (index, mut rows) in out.outer_iter_mut().enumerate() {
        let rows = rows.as_slice_mut().expect("only the outer axes are split");
        let source = &source[start + index * after..];
        if after == 1 {
            rows.iter_mut()
                .enumerate()
                .for_each(|(before, entry)| *entry = source[before * view.size]);
        } else {
            rows.chunks_mut(after)
                .zip(source.chunks(view.size * after))
                .for_each(|(row, run)| row.copy_from_slice(&run[..after]));
        }
    }
}
