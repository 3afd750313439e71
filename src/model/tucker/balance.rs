//! Moves a Tucker model to a smaller ridge penalty without changing its predictions.
//!
//! A factor `A` may become `A M` if the core's unfolding `G` becomes `M^-1 G`. Least squares moves
//! along these directions only by the weak pull of the ridge, over hundreds of sweeps.

use ndarray::{Array2, ArrayView2, Axis};

use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Dense, Matrices, Product, host};

/// Added to the Gram matrices, as a share of their traces, so that unused directions stay put.
const GUARD: f64 = 1e-5;
/// A squared norm below which the model counts as zero.
const VANISHED: f64 = 1e-20;

/// Each factor's `A' A`, which with the core is all that [`balance`] needs on the host.
pub(super) fn grams<B: Backend>(
    backend: &B,
    factors: &[B::Array],
    sizes: &[usize],
    ranks: &[usize],
) -> Vec<B::Array> {
    let gram = |((factor, &size), &rank): ((&B::Array, &usize), &usize)| {
        let columns = Matrices::one(size, rank).transposed();
        let mut gram = backend.zeros(rank * rank);
        backend.product(
            &Product::gram(columns, Matrices::one(rank, rank)),
            factor,
            factor,
            &mut gram,
        );
        gram
    };
    factors.iter().zip(sizes).zip(ranks).map(gram).collect()
}

/// Balances each factor against the core, then all their scales. `read` are the [`grams`], and then
/// the core. The roots of their products need f64, so the host takes them. Returns the penalty.
pub(super) fn balance<B: Backend>(
    backend: &B,
    (core, factors): (&mut Dense<B>, &mut [B::Array]),
    sizes: &[usize],
    mut read: Vec<Vec<f64>>,
) -> f64 {
    let (cpu, mut squares, mut core_square) = (Cpu::<f64>::new(), Vec::new(), 0.0);
    let mut copy = Dense::<Cpu<f64>> {
        array: read.pop().unwrap_or_default(),
        shape: core.shape.clone(),
    };
    for (mode, ((factor, &size), gram)) in factors.iter_mut().zip(sizes).zip(read).enumerate() {
        let (rank, unfolding) = (core.shape[mode], copy.unfolding(&cpu, mode));
        let wide = ArrayView2::from_shape((rank, unfolding.len() / rank), &unfolding)
            .expect("the shape is the array's");
        let (changes, [of_factor, of_core]) = best_change(matrix(rank, gram), wide.dot(&wide.t()));
        squares.push(of_factor);
        core_square = of_core;
        let Some([change, inverse]) =
            changes.map(|both| both.map(|matrix| matrix.into_iter().collect::<Vec<_>>()))
        else {
            continue;
        };
        let square = Matrices::one(rank, rank);
        let previous = backend.duplicate(factor, size * rank);
        backend.product(
            &Product::packed(Matrices::one(size, rank), square),
            &previous,
            &backend.upload_wide(change),
            factor,
        );
        copy = copy.multiply(&cpu, mode, square, &inverse);
        *core = core.multiply(backend, mode, square, &backend.upload_wide(inverse));
    }
    squares.push(core_square);
    if squares.iter().any(|&square| square < VANISHED) {
        return squares.iter().sum::<f64>() / 2.0;
    }
    let common =
        (squares.iter().map(|square| square.ln()).sum::<f64>() / squares.len() as f64).exp();
    for (part, square) in factors.iter_mut().chain([&mut core.array]).zip(&squares) {
        backend.combine(part, (common / square).sqrt(), &[]);
    }
    common * squares.len() as f64 / 2.0
}

/// With `P = A' A` and `Q = G G'`, the best `S = M M'` solves `S P S = Q`. Returns `M` and its inverse,
/// and the squared norms of the factor and the core afterwards, `tr(S P)` and `tr(S^-1 Q)`.
fn best_change(p: Array2<f64>, q: Array2<f64>) -> (Option<[Array2<f64>; 2]>, [f64; 2]) {
    let traces = [p.diag().sum(), q.diag().sum()];
    if !traces
        .iter()
        .all(|trace| (VANISHED..f64::INFINITY).contains(trace))
    {
        return (None, traces);
    }
    let guard = Array2::<f64>::eye(p.nrows()) * (GUARD * (traces[0] + traces[1]));
    let [root, inverse_root] = half_powers(&p + &guard);
    let [middle, _] = half_powers(root.dot(&(&q + &guard)).dot(&root));
    let [change, inverse] = half_powers(inverse_root.dot(&middle).dot(&inverse_root));
    let squares = [(&change, &p), (&inverse, &q)].map(|(by, gram)| (by.dot(gram) * by).sum());
    (Some([change, inverse]), squares)
}

fn matrix(order: usize, entries: Vec<f64>) -> Array2<f64> {
    Array2::from_shape_vec((order, order), entries).expect("the shape is the array's")
}

/// The square root of a positive definite matrix, and its inverse.
fn half_powers(definite: Array2<f64>) -> [Array2<f64>; 2] {
    let (values, basis) = host::eigenvectors(definite);
    [0.5, -0.5].map(|power| {
        let gains = ndarray::aview1(&values)
            .mapv(|value| value.powf(power))
            .insert_axis(Axis(1));
        basis.t().dot(&(gains * &basis))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_model_keeps_its_product_and_reaches_the_least_penalty() {
        let cpu = Cpu::<f64>::new();
        let mut core = Dense::<Cpu<f64>> {
            array: vec![4.0, 0.0, 0.0, 0.5],
            shape: vec![2, 2],
        };
        let mut factors = [vec![2.0, 0.0, 0.0, 1.0], vec![1.0, 0.0, 0.0, 2.0]];
        let mut penalty = 0.0;
        for _ in 0..20 {
            let mut read = grams(&cpu, &factors, &[2, 2], &[2, 2]);
            read.push(core.array.clone());
            penalty = balance(&cpu, (&mut core, &mut factors), &[2, 2], read);
        }
        let [left, right] = factors.map(|factor| matrix(2, factor));
        let product = left.dot(&matrix(2, core.array)).dot(&right.t());
        let expected = ndarray::array![[8.0, 0.0], [0.0, 1.0]];
        assert!((product - expected).iter().all(|gap| gap.abs() < 1e-9));
        // Each of the three parts takes the cube roots of the singular values 8 and 1.
        assert!((penalty - 1.5 * (4.0 + 1.0)).abs() < 1e-6, "{penalty}");
    }
}
