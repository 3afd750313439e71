//! An additive effect for each index of each mode, by backfitting:
//!
//! `minimise sum (residual - sum_n a_n[i_n])^2 + shrinkage sum a^2`

use super::{Indexer, Listed};

const MOST_SWEEPS: usize = 200;
/// Sweeps end when one lowers the objective by less than this share of its initial value.
const TOLERANCE: f64 = 1e-9;

pub(super) fn backfit(shape: &[usize], residuals: Listed, shrinkage: f64) -> Vec<Vec<f64>> {
    let (
        indexer,
        Listed {
            cells,
            values: mut residuals,
        },
    ) = (Indexer::new(shape), residuals);
    let indices: Vec<Vec<u32>> = (0..shape.len())
        .map(|mode| {
            cells
                .iter()
                .map(|&cell| indexer.index(cell, mode) as u32)
                .collect()
        })
        .collect();
    let mut effects: Vec<Vec<f64>> = shape.iter().map(|&size| vec![0.0; size]).collect();
    let used = |(indices, &size): (&Vec<u32>, &usize)| {
        let mut used = vec![false; size];
        indices
            .iter()
            .for_each(|&index| used[index as usize] = true);
        (0..size).filter(|&index| used[index]).collect()
    };
    let used: Vec<Vec<usize>> = indices.iter().zip(shape).map(used).collect();
    let start: f64 = residuals.iter().map(|residual| residual * residual).sum();
    for _ in 0..MOST_SWEEPS {
        let mut decrease = 0.0;
        for (effects, indices) in effects.iter_mut().zip(&indices) {
            let mut slices: Vec<(f64, f64)> = effects
                .iter()
                .map(|effect| (-shrinkage * effect, shrinkage))
                .collect();
            for (&index, residual) in indices.iter().zip(&residuals) {
                let (slope, curvature) = &mut slices[index as usize];
                (*slope, *curvature) = (*slope + residual, *curvature + 1.0);
            }
            let moves: Vec<f64> = slices
                .iter()
                .map(|(slope, curvature)| slope / curvature)
                .collect();
            decrease += slices
                .iter()
                .map(|(slope, curvature)| slope * slope / curvature)
                .sum::<f64>();
            effects
                .iter_mut()
                .zip(&moves)
                .for_each(|(effect, change)| *effect += change);
            residuals
                .iter_mut()
                .zip(indices)
                .for_each(|(residual, &index)| *residual -= moves[index as usize]);
        }
        level(&mut effects, &used);
        if decrease <= TOLERANCE * start {
            break;
        }
    }
    effects
}

/// Shifts constants between the modes' effects to minimise the penalty, which changes no fitted value.
/// Backfitting alone would take hundreds of sweeps to do that.
fn level(effects: &mut [Vec<f64>], used: &[Vec<usize>]) {
    let mean = |(effects, used): (&Vec<f64>, &Vec<usize>)| {
        used.iter().map(|&index| effects[index]).sum::<f64>() / used.len() as f64
    };
    let means: Vec<f64> = effects.iter().zip(used).map(mean).collect();
    let sum =
        means.iter().sum::<f64>() / used.iter().map(|used| 1.0 / used.len() as f64).sum::<f64>();
    for ((effects, used), mean) in effects.iter_mut().zip(used).zip(means) {
        used.iter()
            .for_each(|&index| effects[index] += sum / used.len() as f64 - mean);
    }
}
