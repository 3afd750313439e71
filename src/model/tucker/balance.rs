//! Moves a Tucker model to a smaller ridge penalty without changing its predictions.
//!
//! A factor `A` may become `A M` if the core's unfolding `G` becomes `M^-1 G`. Least squares moves
//! along these directions only by the weak pull of the ridge, over hundreds of sweeps.

use ndarray::{Array2, Axis};

use crate::backend::{Backend, Dense, Matrices, Product, host};
use crate::error::Result;

/// Added to the Gram matrices, as a share of their traces, so that unused directions stay put.
const GUARD: f64 = 1e-5;
/// A squared norm below which the model counts as zero.
const VANISHED: f64 = 1e-20;

/// Balances each factor against the core, then all their scales. Returns the penalty.
pub(super) fn balance<B: Backend>(
    backend: &B,
    core: &mut Dense<B>,
    factors: &mut [B::Array],
    sizes: &[usize],
) -> Result<f64> {
    let (mut squares, mut core_square) = (Vec::new(), 0.0);
    for (mode, (factor, &size)) in factors.iter_mut().zip(sizes).enumerate() {
        let [of_factor, of_core] = balance_mode(backend, core, mode, factor, size)?;
        squares.push(of_factor);
        core_square = of_core;
    }
    squares.push(core_square);
    if squares.iter().any(|&square| square < VANISHED) {
        return Ok(squares.iter().sum::<f64>() / 2.0);
    }
    let common =
        (squares.iter().map(|square| square.ln()).sum::<f64>() / squares.len() as f64).exp();
    for (part, square) in factors.iter_mut().chain([&mut core.array]).zip(&squares) {
        backend.combine(part, (common / square).sqrt(), &[]);
    }
    Ok(common * squares.len() as f64 / 2.0)
}

/// With `P = A' A` and `Q = G G'`, the best `S = M M'` solves `S P S = Q`. Returns the squared
/// norms of the factor and the core afterwards, `tr(S P)` and `tr(S^-1 Q)`.
fn balance_mode<B: Backend>(
    backend: &B,
    core: &mut Dense<B>,
    mode: usize,
    factor: &mut B::Array,
    size: usize,
) -> Result<[f64; 2]> {
    let rank = core.shape[mode];
    let (tall, square) = (Matrices::one(size, rank), Matrices::one(rank, rank));
    let wide = Matrices::one(rank, core.shape.iter().product::<usize>() / rank);
    let gram = |rows: Matrices, array: &B::Array| {
        let mut gram = backend.zeros(rank * rank);
        backend.product(&Product::gram(rows, square), array, array, &mut gram);
        gram
    };
    let grams = [
        &gram(tall.transposed(), factor),
        &gram(wide, &core.unfolding(backend, mode)),
    ];
    let [p, q] = backend.read_all(grams)?.map(|gram| matrix(rank, gram));
    let traces = [p.diag().sum(), q.diag().sum()];
    if !traces
        .iter()
        .all(|trace| (VANISHED..f64::INFINITY).contains(trace))
    {
        return Ok(traces);
    }
    let guard = Array2::<f64>::eye(rank) * (GUARD * (traces[0] + traces[1]));
    let [root, inverse_root] = half_powers(&p + &guard);
    let [middle, _] = half_powers(root.dot(&(&q + &guard)).dot(&root));
    let [change, inverse] = half_powers(inverse_root.dot(&middle).dot(&inverse_root));
    let squares = [(&change, &p), (&inverse, &q)].map(|(by, gram)| (by.dot(gram) * by).sum());
    let [change, inverse] =
        [change, inverse].map(|matrix| backend.upload_wide(matrix.into_iter().collect()));

    let previous = backend.duplicate(factor, size * rank);
    backend.product(&Product::packed(tall, square), &previous, &change, factor);
    *core = core.multiply(backend, mode, square, &inverse);
    Ok(squares)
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
    use crate::backend::cpu::Cpu;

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
            penalty = balance(&cpu, &mut core, &mut factors, &[2, 2]).unwrap();
        }
        let [left, right] = factors.map(|factor| matrix(2, factor));
        let product = left.dot(&matrix(2, core.array)).dot(&right.t());
        let expected = ndarray::array![[8.0, 0.0], [0.0, 1.0]];
        assert!((product - expected).iter().all(|gap| gap.abs() < 1e-9));
        // Each of the three parts takes the cube roots of the singular values 8 and 1.
        assert!((penalty - 1.5 * (4.0 + 1.0)).abs() < 1e-6, "{penalty}");
    }
}
