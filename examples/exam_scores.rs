//! Predicts pupils' exam scores with a model for each school, and shows whether sharing helped.
//!
//!     cargo run --release --example exam_scores [FOLDER]
//!
//! The folder has `train.csv` and `test.csv`: the school, the features, then the score.

mod support;

use modefold::MultiTask;
use support::{Outcome, Table, data_path, test_mse};

fn main() -> Outcome {
    let [train, test] = match data_path("the exam scores") {
        Some(folder) => Table::read_split(&folder, "")?,
        None => Table::stand_in(60, 12, [25, 10], 2.0),
    };
    let model = MultiTask::new().fit(&train.tasks(|_| true))?;

    let report = model.report();
    println!("validated RMSE");
    for candidate in &report.validation {
        println!("  {:<12}{:.3}", candidate.params.model, candidate.error);
    }
    for (baseline, error) in &report.baselines {
        println!("  {baseline:<12}{error:.3}");
    }
    println!(
        "test RMSE of {}: {:.3}",
        report.params.model,
        test_mse(&model, &test.tasks(|_| true))?.sqrt()
    );
    Ok(())
}
