//! The `modefold` command.

mod adapt;
mod bench;
mod common;
mod complete;
mod compress;
mod decompress;
mod demo;
mod devices;
mod examples;
mod files;
mod fit;
mod kinds;
mod page;
mod predict;
mod progress;
mod saved;
mod show;
mod signals;
mod summary;
mod usage;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tensor completion, multi-task learning and compression, on the GPU or the CPU.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: common::Common,
}

#[derive(Subcommand)]
enum Command {
    /// Complete a generated clip and write a picture; needs no input
    Demo(demo::Arguments),
    /// List the adapters, their limits, and what auto would pick
    Devices(devices::Arguments),
    /// Time the CPU against each adapter on this machine
    Bench(bench::Arguments),
    /// Fill in the missing entries of an array, a table of cells, an image or a video
    Complete(Box<complete::Arguments>),
    /// Learn many related tasks from a table of examples
    Fit(Box<fit::Arguments>),
    /// Add predictions to a table, and score them if it has the target
    Predict(predict::Arguments),
    /// Add new tasks to a model from a few rows, reusing what it learned
    Adapt(adapt::Arguments),
    /// Explain a model
    Show(show::Arguments),
    /// Compress an array, an image or a video to an error bound
    Compress(compress::Arguments),
    /// Restore a compressed file
    Decompress(decompress::Arguments),
}

fn run(Arguments { command, common }: Arguments) -> anyhow::Result<()> {
    signals::listen()?;
    if let Some(threads) = common.threads {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads.into())
            .build_global()?;
    }
    match command {
        Command::Demo(arguments) => demo::run(&arguments, &common),
        Command::Bench(arguments) => bench::run(&arguments, &common),
        Command::Fit(arguments) => fit::run(&arguments, &common),
        Command::Predict(arguments) => predict::run(&arguments, &common),
        Command::Adapt(arguments) => adapt::run(&arguments, &common),
        Command::Show(arguments) => show::run(&arguments, &common),
        Command::Compress(arguments) => compress::run(&arguments, &common),
        Command::Decompress(arguments) => decompress::run(&arguments, &common),
        Command::Devices(arguments) => devices::run(&arguments, &common),
        Command::Complete(arguments) => complete::run(&arguments, &common),
    }
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    common::tell(format_args!("error: {error:#}"));
    let misused = error.is::<usage::Usage>()
        || matches!(
            error.downcast_ref(),
            Some(modefold::Error::InvalidArgument { .. })
        );
    ExitCode::from(if misused { 2 } else { 1 })
}
