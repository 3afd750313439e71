//! Learns a dictionary of strokes from a few pixels of each image, and draws its atoms.
//!
//!     cargo run --release --example digit_atoms [DIGITS.npy]
//!
//! The images are 8 x 8. Each is a task, and each known pixel a row with a one-hot feature.

mod support;

use modefold::ndarray::{Array1, Array2, Axis};
use modefold::{MultiTask, Regularizer, Tasks};
use support::{Outcome, Random, data_path, read_array, rmse};

const SIDE: usize = 8;
const PIXELS: usize = SIDE * SIDE;
const KNOWN: usize = 20;

/// Crosses: one bright row and one bright column.
fn stand_in(random: &mut Random) -> Array2<f64> {
    let lines: Vec<[usize; 2]> = (0..400)
        .map(|_| [(); 2].map(|()| 1 + 2 * random.below(4)))
        .collect();
    Array2::from_shape_fn((lines.len(), PIXELS), |(image, pixel)| {
        8.0 * (f64::from(pixel / SIDE == lines[image][0])
            + f64::from(pixel % SIDE == lines[image][1]))
    })
}

fn main() -> Outcome {
    let mut random = Random::seeded();
    let images = match data_path("the handwritten digits") {
        Some(path) => {
            let images = read_array(&path)?;
            images
                .to_shape((images.len() / PIXELS, PIXELS))?
                .into_owned()
        }
        None => stand_in(&mut random),
    };
    let known: Vec<[usize; 2]> = (0..images.nrows() * KNOWN)
        .map(|row| [row / KNOWN, random.below(PIXELS)])
        .collect();
    let one_hot = Array2::from_shape_fn((known.len(), PIXELS), |(row, pixel)| {
        f64::from(known[row][1] == pixel)
    });
    let values: Array1<f64> = known.iter().map(|&cell| images[cell]).collect();
    let table = Tasks::new(one_hot.view())
        .task("image", known.iter().map(|cell| cell[0].to_string()))
        .target("ink", values.view());

    // A few atoms of norm 1 need codes that add up to a little more than an image's norm. Without
    // `alpha` it is validated, which takes minutes here.
    let norm = (PIXELS as f64 * values.dot(&values) / values.len() as f64).sqrt();
    let model = MultiTask::new()
        .regularizer(Regularizer::Dictionary)
        .atoms(8)
        .alpha(1.3 * norm)
        .max_iter(40)
        .raw(true)
        .fit(&table)?;

    let atoms = model.atoms().ok_or("a dictionary has atoms")?;
    for band in atoms.axis_chunks_iter(Axis(0), 4) {
        for line in 0..SIDE {
            let shade = |value: &f64| {
                ["  ", "░░", "▒▒", "▓▓", "██"][((14.0 * value.abs()) as usize).min(4)]
            };
            let strips = band.rows().into_iter().map(|atom| {
                atom.iter()
                    .skip(line * SIDE)
                    .take(SIDE)
                    .map(shade)
                    .collect()
            });
            println!("{}", strips.collect::<Vec<String>>().join(" | "));
        }
        println!();
    }
    let error = rmse(
        model
            .tasks()
            .into_iter()
            .flat_map(|task| task.weights)
            .zip(&images)
            .map(|(found, pixel)| found - pixel),
    );
    println!(
        "RMSE over all pixels {error:.2}; the mean image gives {:.2}",
        images.var_axis(Axis(0), 0.0).mean().unwrap_or(0.0).sqrt()
    );
    Ok(())
}
