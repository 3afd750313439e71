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
mod located;
mod page;
mod predict;
mod progress;
mod saved;
mod show;
mod sides;
mod signals;
mod summary;
mod usage;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use modefold::internal::Draft;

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
    /// Add new tasks or labels to a model from a few rows, reusing what it learned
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
    if common.verbatim {
        files::guard::turn_off();
    }
    // A run's files appear together with its report, or not at all.
    Draft::hold();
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

/// Mesa's layer that orders the adapters looks for a Wayland display, and prints two errors where there is no session.
#[allow(unsafe_code)]
fn quiet_vulkan_layer() {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if cfg!(target_os = "linux")
        && !["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"]
            .into_iter()
            .any(is_set)
    {
        // SAFETY: no other thread has started, so none reads the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}

fn main() -> ExitCode {
    quiet_vulkan_layer();
    let Err(error) = run(Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    Draft::abandon_all(|| {});
    for notice in files::notices::take() {
        common::tell(format_args!("warning: {notice}"));
    }
    common::tell(format_args!("error: {error:#}"));
    let misused = error.is::<usage::Usage>()
        || matches!(
            error.downcast_ref(),
            Some(modefold::Error::InvalidArgument { .. })
        );
    ExitCode::from(if misused { 2 } else { 1 })
}
