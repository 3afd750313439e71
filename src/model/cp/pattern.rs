//! Side features that every table has: the leading directions of which cells each index was observed in.
//!
//! What people choose to rate says much about them. Let `S` have a row for each index of one mode, which counts
//! its observations at each index of the others, over the root of their number. The features are `S V`, where `V`
//! spans about the leading right singular vectors, and the logarithm of that number.

use ndarray::{Array2, Axis, s};

use super::Cells;
use crate::backend::{
    Backend, BlockProduct, Contraction, Inversion, Matrices, Outputs, Product, Scaling, Systems,
};
use crate::data::epsilon;
use crate::error::Result;

/// There are at most so many directions, and one for so many indices, which then determine their weights.
const MOST_DIRECTIONS: usize = 30;
const INDICES_PER_DIRECTION: usize = 10;
/// Steps of subspace iteration. A learned ridge needs the leading directions only roughly.
const STEPS: usize = 5;

/// `V`, with a row for each index of each mode in turn, and zeros for the mode itself. It is empty if the mode has too
/// few indices.
pub(super) fn directions<B: Backend>(
    backend: &B,
    cells: &Cells,
    mode: usize,
) -> Result<Array2<f64>> {
    let (rows, all) = (cells.sizes[mode], cells.sizes.iter().sum::<usize>());
    let count = MOST_DIRECTIONS
        .min(rows / INDICES_PER_DIRECTION)
        .min((all - rows) / 2);
    if count == 0 {
        return Ok(Array2::zeros((all, 0)));
    }
    let firsts = Vec::from_iter(
        (0..cells.sizes.len()).map(|mode| cells.sizes[..mode].iter().sum::<usize>() as u32),
    );
    let pairs = cells.rows().flat_map(|cell| {
        let others = cell
            .iter()
            .zip(&firsts)
            .enumerate()
            .filter(move |other| other.0 != mode);
        others.map(move |(_, (index, first))| [cell[mode], first + index])
    });
    let forward = Contraction::new(
        backend,
        rows,
        pairs.clone().map(|[row, col]| [row, row, col]),
    );
    let backward = Contraction::new(backend, all, pairs.map(|[row, col]| [col, row, row]));
    let gains = cells
        .counts(mode)
        .into_iter()
        .map(|count| f64::from(count).powf(-0.5));
    let (gains, product) = (
        backend.upload_wide(gains.collect()),
        BlockProduct::new(1, 1, count),
    );
    let (tall, square) = (Matrices::one(all, count), Matrices::one(count, count));
    let [mut vectors, mut spare, mut left, mut gram, mut root] =
        [all, all, rows, count, count].map(|len| backend.zeros(len * count));
    backend.draw_normals([0, mode as u32], 1.0, &mut vectors);
    for _ in 0..STEPS {
        backend.contract(&forward, &product, [&gains, &vectors], &mut left);
        backend.contract(&backward, &product, [&gains, &left], &mut spare);
        // Cholesky's factor makes them orthonormal with no choice of signs, so the backends agree.
        backend.product(
            &Product::gram(tall.transposed(), square),
            &spare,
            &spare,
            &mut gram,
        );
        let damping = Scaling {
            factor: 0.0,
            keep: 1.0 + 100.0 * epsilon::<B::Real>(),
            ..Scaling::new(square.diagonals(), 0, [0; 3]).reading(square.diagonals().broadcast())
        };
        backend.scale(&damping, &gains, &gains, &mut gram);
        backend.solve(
            &Systems::uniform(backend, 1, count),
            &gram,
            Outputs::inverses(&mut root, Inversion::Root),
        );
        backend.product(
            &Product::packed(tall, square.transposed()),
            &spare,
            &root,
            &mut vectors,
        );
    }
    Ok(
        Array2::from_shape_vec((all, count), backend.read_wide(&vectors)?)
            .expect("the shape is the array's"),
    )
}

/// A row for each index of the mode that is in use. `directions` has each mode's rows of `V`, for all its indices.
pub(super) fn features(cells: &Cells, mode: usize, directions: &[Array2<f64>]) -> Array2<f64> {
    let count = directions[0].len_of(Axis(1));
    let used = Vec::from_iter((0..directions.len()).map(|mode| cells.places.used(mode)));
    let mut features = Array2::zeros((cells.sizes[mode], count + 1));
    for cell in cells.rows() {
        let mut sums = features.slice_mut(s![cell[mode] as usize, ..count]);
        for (other, &place) in cell.iter().enumerate().filter(|other| other.0 != mode) {
            // An index that was added after the fit has no direction.
            let index = used[other][place as usize];
            if index < directions[other].nrows() {
                sums += &directions[other].row(index);
            }
        }
    }
    for (mut row, observations) in features.rows_mut().into_iter().zip(cells.counts(mode)) {
        row /= f64::from(observations).sqrt();
        row[count] = f64::from(observations).ln_1p();
    }
    features
}
