//! `modefold demo`: completes a generated clip from a few of its values.

use std::path::PathBuf;

use anyhow::Result;
use modefold::{Completion, Scorer};
use ndarray::{Array3, Array4, Axis, Zip, concatenate};

use crate::common::{Common, Solver, draw};
use crate::complete::score::scored_report;
use crate::files::atomic::check_outputs;
use crate::files::levels::Levels;
use crate::files::picture;
use crate::summary;

const SHAPE: (usize, usize, usize, usize) = (16, 72, 96, 3);
const KEPT: f64 = 0.15;
const ZOOM: usize = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// The picture: observed, completed and original, side by side
    #[arg(short, long, default_value = "demo.png")]
    output: PathBuf,
}

/// A sailing boat that crosses a bay at sunset. `x` and `y` are in frame heights.
fn scene(time: f32, y: f32, x: f32) -> [f32; 3] {
    let mut colour = [70.0 + 300.0 * y, 90.0 + 150.0 * y, 190.0 - 110.0 * y];
    let mut paint = |paint: [f32; 3], depth: f32| {
        let cover = (0.5 + 60.0 * depth).clamp(0.0, 1.0);
        colour =
            [0, 1, 2].map(|channel| colour[channel] + cover * (paint[channel] - colour[channel]));
    };
    paint(
        [255.0, 240.0, 170.0],
        0.12 - (x - 1.0).hypot(y - 0.3 - 0.05 * time),
    );
    paint(
        [60.0, 70.0, 95.0],
        y - 0.47 - 0.07 * (5.0 * x + 2.5).sin() - 0.02 * (13.0 * x).sin(),
    );
    let ripple = 14.0 * (55.0 * y + 3.0 * time + (7.0 * x).sin()).sin();
    paint([25.0 + ripple, 95.0 + ripple, 140.0 + ripple], y - 0.6);
    let bow = x - 0.4 - 0.15 * time;
    paint(
        [250.0, 248.0, 240.0],
        (0.74 - y)
            .min(bow + 0.06)
            .min(0.5 * (y - 0.32) - bow - 0.06),
    );
    paint(
        [190.0, 45.0, 40.0],
        (y - 0.76).min(0.85 - y).min(0.96 - y - bow.abs()),
    );
    colour
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    check_outputs([&arguments.output], [])?;
    let (frames, height, width, _) = SHAPE;
    let original = Array4::from_shape_fn(SHAPE, |(frame, row, col, channel)| {
        scene(
            frame as f32 / frames as f32,
            row as f32 / height as f32,
            col as f32 / height as f32,
        )[channel]
            .clamp(0.0, 255.0)
    });
    let kept = Array4::from_shape_vec(SHAPE, draw(common.seed, 0, KEPT, original.len()).collect())?;
    let observed = Zip::from(&original)
        .and(&kept)
        .map_collect(|&value, &kept| if kept { value } else { f32::NAN });

    let (control, progress) = common.control(&Solver::default())?;
    let completion = Completion::new().bounds([0.0, 255.0]).control(control);
    let completed = completion.fit(observed.view())?;
    drop(progress);

    let panel = |clip: ndarray::ArrayViewD<f32>| {
        let pixel = |(row, col, channel)| {
            if col >= width * ZOOM {
                255.0
            } else {
                clip[[frames / 2, row / ZOOM, col / ZOOM, channel]].max(0.0)
            }
        };
        Array3::from_shape_fn((height * ZOOM, width * ZOOM + 6, 3), pixel)
    };
    let panels = [
        observed.view().into_dyn(),
        completed.array(),
        original.view().into_dyn(),
    ]
    .map(panel);
    let strip = concatenate(Axis(1), &panels.each_ref().map(|panel| panel.view()))?;
    picture::write(
        &arguments.output,
        strip.slice_axis(Axis(1), (..-6).into()).into_dyn(),
        Levels::BYTE,
        &Default::default(),
    )?;

    let mut scorer = Scorer::default();
    scorer.add(
        original.view().into_dyn(),
        kept.view().into_dyn(),
        completed.array(),
    )?;
    let report = scored_report(completed.report(), &scorer)?;
    let written = format!(
        "wrote {}: {:.0}% observed, completed, original",
        arguments.output.display(),
        100.0 * KEPT
    );
    common.print(&report, &(summary::text(&report) + &written))
}
