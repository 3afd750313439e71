//! One-sided Jacobi SVD. A small matrix takes one workgroup, and a larger one
//! takes passes through its Gram matrix.
//!
//! A pass rotates the rows of `A` by the eigenvectors of `A A'`. In f32 one Gram matrix resolves
//! singular values down to about 1e-3 of the largest, and each further pass, on rows that are
//! nearly orthogonal, goes three decades deeper. The rows end as `diag(s) V'`.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::{Backend, Eigen, Matrices, Product, Refinement, Scaling, Storage, WideSvd};

static JITTER: Kernel = kernel!("svd_jitter", "scramble");
static SMALL: Kernel = kernel!("svd_small", "rotation", "scramble");
static NORMS: Kernel = kernel!("svd_norms");

/// The norm of the noise added to each row, about one rounding of the largest singular value.
/// It gives the rows of a rank-deficient matrix directions to be made orthogonal.
const JITTER_NORM: f64 = 1e-7;
/// The later passes find little to rotate, and skip the rest on the device.
const PASSES: usize = 4;
/// The most rows and columns of each variant of the small kernel, the cheapest first.
const SMALL_SHAPES: [[usize; 2]; 3] = [[32, 32], [32, 64], [16, 128]];

pub(super) fn run(gpu: &Gpu, batch: Array, shape @ [count, n, m]: [usize; 3]) -> WideSvd<Array> {
    let fits = |&[rows, cols]: &[usize; 2]| n <= rows && m <= cols && batch.slabs.len() == 1;
    let Some([rows, cols]) = SMALL_SHAPES.into_iter().find(fits) else {
        return in_passes(gpu, batch, shape);
    };
    let [left, values, right] = [n, 1, m].map(|width| gpu.zeros(count * n * width));
    // About ten sweeps, in which each pair of rows takes three inner products and a rotation.
    let multiplications = count * 10 * n * n / 2 * (3 * m + 4 * (m + n));
    gpu.dispatch_long(
        UNTILED * multiplications,
        Call {
            kernel: &SMALL,
            constants: &scalars![rows, cols],
            params: &scalars![n, m, jitter = JITTER_NORM / (m as f64).sqrt()],
            reads: &[batch.whole(gpu)],
            writes: &[&left, &values, &right].map(|array| array.whole(gpu)),
            workgroups: count,
        },
    );
    WideSvd {
        left,
        values,
        right,
    }
}

fn in_passes(gpu: &Gpu, mut rows: Array, [count, n, m]: [usize; 3]) -> WideSvd<Array> {
    let (wide, square) = (Matrices::batch(count, n, m), Matrices::batch(count, n, n));
    let mut eigen = Eigen::new(gpu, &[(count, n)]);
    let basis = eigen.groups[0].matrices();
    let mut rotated = gpu.zeros(wide.len());
    let mut left = gpu.zeros(square.len());
    let mut next_left = gpu.zeros(square.len());
    for pass in 0..PASSES {
        gpu.product(
            &Product::gram(wide, basis),
            &rows,
            &rows,
            &mut eigen.matrices,
        );
        eigen.sweeps.restart();
        gpu.decompose(&mut eigen, Refinement::Exact);
        if pass == 0 {
            // Only the first pass repairs the basis. Later, that would mix the large rows into the small ones.
            super::jacobi::repair_basis(gpu, &mut eigen);
            gpu.restride(basis, &eigen.basis, square, &mut left);
        } else {
            gpu.product(
                &Product::new(basis, square, square),
                &eigen.basis,
                &left,
                &mut next_left,
            );
            std::mem::swap(&mut left, &mut next_left);
        }
        gpu.product(
            &Product::new(basis, wide, wide),
            &eigen.basis,
            &rows,
            &mut rotated,
        );
        std::mem::swap(&mut rows, &mut rotated);
        if pass == 0 {
            jitter(gpu, &rows, JITTER_NORM / (m as f64).sqrt());
        }
    }

    let (values, reciprocals) = (eigen.values, gpu.zeros(count * n));
    gpu.dispatch(Call {
        kernel: &NORMS,
        constants: &[],
        params: &scalars![len = count * n],
        reads: &[],
        writes: &[values.whole(gpu), reciprocals.whole(gpu)],
        workgroups: (count * n).div_ceil(THREADS),
    });
    gpu.scale(
        &Scaling::new(wide, 0, [n, 1, 0]),
        &reciprocals,
        &rows,
        &mut rotated,
    );
    WideSvd {
        left,
        values,
        right: rotated,
    }
}

fn jitter(gpu: &Gpu, rows: &Array, size: f64) {
    for (seed, (slab, len)) in rows.parts(gpu).enumerate() {
        let params = scalars![len, size, seed];
        gpu.dispatch(Call {
            kernel: &JITTER,
            constants: &[],
            params: &params,
            reads: &[],
            writes: &[slab],
            workgroups: len.div_ceil(THREADS),
        });
    }
}
