//! The `modefold` command.

mod common;
mod complete;
mod demo;
mod devices;
mod files;
mod page;
mod progress;
mod summary;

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
    Devices,
    /// Fill in the missing entries of an array, a table of cells, an image or a video
    Complete(Box<complete::Arguments>),
}

fn run(Arguments { command, common }: Arguments) -> anyhow::Result<()> {
    if let Some(threads) = common.threads {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads.into())
            .build_global()?;
    }
    match command {
        Command::Demo(arguments) => demo::run(&arguments, &common),
        Command::Devices => devices::run(&common),
        Command::Complete(arguments) => complete::run(&arguments, &common),
    }
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    let misused = error.is::<common::Usage>()
        || matches!(
            error.downcast_ref(),
            Some(modefold::Error::InvalidArgument { .. })
        );
    ExitCode::from(if misused { 2 } else { 1 })
}
