//! The study of Argyriou, Evgeniou and Pontil (2008): people rate computers, eight each.
//!
//!     cargo run --release --example computer_survey [FOLDER]
//!
//! The folder has `train.csv` and `test.csv`: the person, counted from 1, the features, then the rating.

mod support;

use modefold::MultiTask;
use modefold::Regularizer::{L21, Mean, MeanTrace, Pooled, Ridge, Trace};
use support::{Outcome, Table, data_path, test_mse};

fn main() -> Outcome {
    let [train, test] = match data_path("the computer survey") {
        Some(folder) => Table::read_split(&folder, "")?,
        None => Table::stand_in(180, 13, [8, 4], 1.0),
    };
    let fit = |model, people: f64| {
        MultiTask::new()
            .regularizer(model)
            .fit(&train.tasks(|person| person <= people))
    };

    println!("test MSE of everyone");
    for model in [Ridge, Pooled, Mean, L21, Trace, MeanTrace] {
        println!(
            "  {model:<12}{:.2}",
            test_mse(&fit(model, f64::INFINITY)?, &test.tasks(|_| true))?
        );
    }

    println!("test MSE of the first 20 people under trace, by the number fitted together");
    for people in [20.0, 45.0, 90.0, 180.0] {
        println!(
            "  {people:<12}{:.2}",
            test_mse(&fit(Trace, people)?, &test.tasks(|person| person <= 20.0))?
        );
    }

    println!("the leading shared feature");
    let model = fit(Trace, f64::INFINITY)?;
    let leading = model
        .directions()?
        .into_iter()
        .next()
        .ok_or("the tasks share no direction")?;
    for (name, loading) in model.features().iter().zip(leading.loadings) {
        println!(
            "  {name:<14}{loading:>6.2} {}",
            "#".repeat((40.0 * loading.abs()) as usize)
        );
    }
    Ok(())
}
