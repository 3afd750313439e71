//! Predicts exam scores as cells of a tensor: school x gender x band x ethnicity x year.
//!
//!     cargo run --release --example exam_cells [FOLDER]
//!
//! The folder has `cells_train.csv` and `cells_test.csv`: a column for each index, then the score.

mod support;

use modefold::ndarray::{Array2, Axis};
use modefold::{Completion, Observations, Penalty};
use support::{Outcome, Random, Table, data_path, rmse};

fn stand_in() -> [Array2<f64>; 2] {
    let (mut random, shape) = (Random::seeded(), [30, 2, 3, 3]);
    let effects = shape.map(|size| 4.0 * random.normal(size));
    [(); 2].map(|()| {
        let mut rows = 20.0 + 8.0 * random.normal((1500, shape.len() + 1));
        for mut row in rows.rows_mut() {
            for (mode, effects) in effects.iter().enumerate() {
                let index = random.below(effects.len());
                row[mode] = index as f64;
                row[shape.len()] += effects[index];
            }
        }
        rows
    })
}

fn main() -> Outcome {
    let tables = match data_path("the exam scores") {
        Some(folder) => Table::read_split(&folder, "cells_")?.map(|table| table.rows),
        None => stand_in(),
    };
    let modes = tables[0].ncols() - 1;
    let [train, test] = tables.each_ref().map(|rows| {
        rows.slice_axis(Axis(1), (..modes).into())
            .mapv(|index| index as usize)
    });
    let size = |mode| {
        train
            .column(mode)
            .iter()
            .chain(test.column(mode))
            .max()
            .map_or(0, |last| last + 1)
    };
    let shape: Vec<usize> = (0..modes).map(size).collect();
    let seen = Observations::from_cells(&shape, train.view(), tables[0].column(modes))?;

    for penalty in [Penalty::Trace, Penalty::Envelope, Penalty::Auto] {
        let predicted = Completion::new()
            .penalty(penalty)
            .predict(&seen, test.view())?;
        let error = rmse((&predicted.values() - &tables[1].column(modes)).into_iter());
        println!(
            "{penalty:<9} test RMSE {error:.3}, with {}",
            serde_json::to_string(&predicted.report().params)?
        );
    }
    Ok(())
}
