//! `modefold decompress`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ndarray::ArrayD;
use serde_json::json;

use crate::common::Common;
use crate::complete::output::{self, Output};
use crate::compress::RATE_NOTE;
use crate::files::atomic::check_outputs;
use crate::files::extras::Extras;
use crate::files::frame_format::FrameRate;
use crate::files::levels::Levels;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file from compress
    file: PathBuf,
    /// A .npy array, a .csv table, an image or a video, by extension
    #[arg(short, long)]
    output: PathBuf,
}

fn parse_rate(text: &str) -> Option<FrameRate> {
    let (frames, seconds) = text.split_once('/')?;
    Some(FrameRate {
        frames: frames.parse().ok()?,
        seconds: seconds.parse().ok()?,
    })
    .filter(|rate| rate.frames > 0 && rate.seconds > 0)
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    check_outputs([&arguments.output], [&arguments.file])?;
    let read = || Ok::<_, anyhow::Error>(modefold::decompress(&std::fs::read(&arguments.file)?)?);
    let decoded = read().with_context(|| format!("cannot read {}", arguments.file.display()))?;
    let (array, element) = (decoded.array(), decoded.element());
    output::check(&arguments.output, array.shape())?;
    let is_drawn = output::is_picture(&arguments.output);
    let drawn = array.iter().copied().take_while(|_| is_drawn);
    let (levels, extras) = (Levels::of(element, drawn), Extras::default());
    let output = Output {
        rate: decoded
            .note(RATE_NOTE)
            .and_then(parse_rate)
            .unwrap_or_default(),
        ..Output::new(element, levels, &extras)
    };
    output.write(&arguments.output, array.view(), || {
        ArrayD::from_elem(array.shape(), true)
    })?;
    let warnings = Vec::from_iter(output.loss(&arguments.output, array.iter().copied()));
    let report =
        json!({"shape": array.shape(), "element": decoded.element(), "warnings": warnings});
    common.print(
        &report,
        &format!(
            "wrote {}: {:?} of {}",
            arguments.output.display(),
            array.shape(),
            decoded.element()
        ),
    )
}
