//! Sums of products of indexed blocks, with runs of sums shared among the threads.

use super::Cpu;
use super::pieces::GRAIN;
use super::ragged::dot;
use super::simd::{CpuReal, vectorised};
use crate::backend::{BlockProduct, Contraction};

struct Operands<'a, T> {
    product: &'a BlockProduct,
    terms: &'a [[u32; 2]],
    a: &'a [T],
    b: &'a [T],
}

pub(super) fn run<T: CpuReal>(
    contraction: &Contraction<Cpu<T>>,
    product: &BlockProduct,
    [a, b]: [&[T]; 2],
    out: &mut [T],
) {
    let operands = Operands {
        product,
        terms: contraction.terms.as_chunks().0,
        a,
        b: &b[product.b_offset..],
    };
    let len = contraction.sums * product.rows * product.cols;
    operands.share(&contraction.starts, &mut out[product.out_offset..][..len]);
}

impl<T: CpuReal> Operands<'_, T> {
    fn share(&self, starts: &[u32], out: &mut [T]) {
        let BlockProduct {
            rows,
            depth,
            cols,
            keep,
            ..
        } = *self.product;
        let (sums, terms) = (
            starts.len() - 1,
            (starts[starts.len() - 1] - starts[0]) as usize,
        );
        if sums > 1 && terms * (rows * depth * cols + 8) > 8 * GRAIN {
            let (head, tail) = out.split_at_mut(sums / 2 * rows * cols);
            rayon::join(
                || self.share(&starts[..=sums / 2], head),
                || self.share(&starts[sums / 2..], tail),
            );
            return;
        }
        if keep == 0.0 {
            out.fill(T::of(0.0));
        } else if keep != 1.0 {
            out.iter_mut().for_each(|entry| *entry *= T::of(keep));
        }
        vectorised(
            #[inline(always)]
            || self.add(starts, out),
        );
    }

    /// The inner loop runs along whichever side is contiguous and long.
    #[inline(always)]
    fn add(&self, starts: &[u32], out: &mut [T]) {
        let BlockProduct {
            rows,
            depth,
            cols,
            a_strides,
            b_strides,
            factor,
            ..
        } = *self.product;
        let factor = T::of(factor);
        macro_rules! each_term {
            (|$a:ident, $b:ident, $out:ident| $body:expr) => {
                for (ends, $out) in starts.windows(2).zip(out.chunks_exact_mut(rows * cols)) {
                    for &[left, right] in &self.terms[ends[0] as usize..ends[1] as usize] {
                        let $a = &self.a[left as usize * rows * depth..][..rows * depth];
                        let $b = &self.b[right as usize * depth * cols..][..depth * cols];
                        $body
                    }
                }
            };
        }
        if rows * depth == 1 && cols == 1 {
            each_term!(|a, b, out| out[0] += factor * a[0] * b[0]);
        } else if rows * depth == 1 {
            each_term!(|a, b, out| add_multiple(out, factor * a[0], b));
        } else if depth * cols == 1 {
            each_term!(|a, b, out| add_multiple(out, factor * b[0], a));
        } else if depth > 1 && a_strides[1] == 1 && b_strides[0] == 1 {
            each_term!(|a, b, out| {
                for (out, row) in out.chunks_exact_mut(cols).zip(a.chunks_exact(depth)) {
                    for (out, column) in out.iter_mut().zip(b.chunks_exact(depth)) {
                        *out += factor * dot(row, column);
                    }
                }
            });
        } else {
            debug_assert!(b_strides[1] == 1 || cols == 1, "both sides are transposed");
            each_term!(|a, b, out| {
                for (row, out) in out.chunks_exact_mut(cols).enumerate() {
                    for (at, b) in b.chunks_exact(cols).enumerate() {
                        add_multiple(out, factor * a[row * a_strides[0] + at * a_strides[1]], b);
                    }
                }
            });
        }
    }
}

/// Works four entries at a time, since blocks are too short for the compiler's unrolled loops.
#[inline(always)]
fn add_multiple<T: CpuReal>(out: &mut [T], factor: T, source: &[T]) {
    let (out, source) = (out.as_chunks_mut::<4>(), source.as_chunks::<4>());
    for (out, source) in out.0.iter_mut().zip(source.0) {
        *out = std::array::from_fn(|lane| out[lane] + factor * source[lane]);
    }
    for (out, &source) in out.1.iter_mut().zip(source.1) {
        *out += factor * source;
    }
}
