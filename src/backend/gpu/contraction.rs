//! Sums of products of indexed blocks.

use super::kernel::{Call, Kernel, MOST_TRIPS, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::{BlockProduct, Contraction};

static CONTRACTION: Kernel = kernel!("contraction");

/// The most products in one running sum, unless one term has more.
const WINDOW: usize = 4096;

pub(super) fn run(
    gpu: &Gpu,
    contraction: &Contraction<Gpu>,
    product: &BlockProduct,
    [a, b]: [&Array; 2],
    out: &Array,
) {
    let BlockProduct {
        rows,
        depth,
        cols,
        a_strides,
        b_strides,
        b_offset,
        out_offset,
        factor,
        keep,
    } = *product;
    if depth > MOST_TRIPS {
        return gpu.fail(format!("blocks of order {depth} are too large for it"));
    }
    let (entries, window) = (contraction.sums * rows * cols, (WINDOW / depth).max(1));
    for first in (0..contraction.longest.max(1)).step_by(window) {
        let terms = window.min(contraction.terms.len / contraction.sums + 1);
        gpu.dispatch_long(
            UNTILED * entries * depth * terms,
            Call {
                kernel: &CONTRACTION,
                constants: &[],
                params: &scalars![
                    entries,
                    rows,
                    depth,
                    cols,
                    a_row = a_strides[0],
                    a_col = a_strides[1],
                    b_row = b_strides[0],
                    b_col = b_strides[1],
                    b_offset,
                    out_offset,
                    first,
                    end = first + window,
                    factor,
                    keep = if first == 0 { keep } else { 1.0 }
                ],
                reads: &[&contraction.starts, &contraction.terms, a, b]
                    .map(|array| array.whole(gpu)),
                writes: &[out.whole(gpu)],
                workgroups: entries.div_ceil(THREADS),
            },
        );
    }
}
