//! The largest eigenvalue of a positive semidefinite matrix, without leaving the device.

use super::{Backend, Eigen, Entrywise, Matrices, Product, Refinement, Scaling, Slot};

/// This many Lanczos steps find the top singular value of noise of order 1,000 to working precision.
const STEPS: usize = 64;

/// Returns an array whose first entry is the largest eigenvalue of the `[n, n]` matrix.
pub(crate) fn largest_eigenvalue<B: Backend>(backend: &B, matrix: &B::Array, n: usize) -> B::Array {
    let order = if n <= 2 * STEPS { n } else { STEPS };
    let mut eigen = Eigen::new(backend, &[(1, order)]);
    let small = eigen.groups[0].matrices();
    if order == n {
        backend.restride(Matrices::one(n, n), matrix, small, &mut eigen.matrices);
    } else {
        let ([basis, images], rows) = (krylov(backend, matrix, n), Matrices::one(STEPS, n));
        backend.product(
            &Product::gram(rows, small),
            &basis,
            &images,
            &mut eigen.matrices,
        );
    }
    backend.decompose(&mut eigen, Refinement::Exact);
    eigen.values
}

/// Returns an orthonormal basis of a Krylov subspace, as rows, and the matrix times each row.
fn krylov<B: Backend>(backend: &B, matrix: &B::Array, n: usize) -> [B::Array; 2] {
    let [
        mut basis,
        mut images,
        mut vector,
        mut unit,
        mut overlaps,
        mut square,
    ] = [STEPS * n, STEPS * n, n, n, STEPS, 2].map(|len| backend.zeros(len));
    let (line, one) = (Matrices::one(1, n), backend.filled(2, 1.0));
    let mut normalise = |vector: &mut B::Array, unit: &mut B::Array| {
        let slot = Slot {
            array: &mut square,
            index: 0,
        };
        backend.entrywise(
            Entrywise::Combine([1.0, 0.0, 0.0, 0.0]),
            vector,
            &[],
            Some(slot),
        );
        backend.entrywise(Entrywise::Root, &mut square, &[], None);
        let mut gain = backend.zeros(2);
        backend.entrywise(
            Entrywise::PseudoInvert { cutoff: 0.0 },
            &mut gain,
            &[&square],
            None,
        );
        backend.scale(&Scaling::new(line, 0, [0; 3]), &gain, vector, unit);
        std::mem::swap(vector, unit);
    };
    backend.draw_normals([0; 2], 1.0, &mut vector);
    for step in 0..STEPS {
        // The second projection removes what rounding left of the first.
        for _ in 0..2 {
            normalise(&mut vector, &mut unit);
            let known = Matrices::one(step.max(1), n);
            backend.product(
                &Product::packed(line, known.transposed()),
                &vector,
                &basis,
                &mut overlaps,
            );
            let removal = Product::packed(Matrices::one(1, step.max(1)), known).times(-1.0);
            backend.product(&removal.keeping(1.0), &overlaps, &basis, &mut vector);
        }
        let keeping = Scaling::new(line.at(step * n), 0, [0; 3]).reading(line);
        backend.scale(&keeping, &one, &vector, &mut basis);
        backend.product(
            &Product::packed(line, Matrices::one(n, n)),
            &vector,
            matrix,
            &mut unit,
        );
        backend.scale(&keeping, &one, &unit, &mut images);
        std::mem::swap(&mut vector, &mut unit);
    }
    [basis, images]
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::backend::cpu::Cpu;
    use crate::backend::host::eigenvectors;

    #[test]
    fn it_is_that_of_the_whole_decomposition_at_any_rank() {
        for rank in [0, 1, 5, 400] {
            let side = Array2::from_shape_fn((300, rank), |(row, col)| {
                ((row * 401 + col) as f64).powi(2).sin()
            });
            let gram = side.dot(&side.t());
            let found =
                largest_eigenvalue(&Cpu::<f64>::new(), &gram.iter().copied().collect(), 300)[0];
            let right = eigenvectors(gram).0[0];
            assert!(
                (found - right).abs() <= 1e-9 * right,
                "{rank}: {found}, {right}"
            );
        }
    }
}
