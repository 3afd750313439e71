//! Completes a clip from a tenth of its values, with three choices of penalty.
//!
//!     cargo run --release --example video [CLIP.npy]
//!
//! The clip is bytes, as frames x height x width x colour.

mod support;

use modefold::ndarray::Array4;
use modefold::{Completion, Observations, Penalty};
use support::{Outcome, Random, data_path, read_array, rmse};

fn main() -> Outcome {
    let drifting_blob = |(frame, y, x, colour): (usize, usize, usize, usize)| {
        let distance = (x as f64 - 14.0 - frame as f64).hypot(y as f64 - 20.0);
        (40 * colour + y) as f64 + 120.0 / (1.0 + (distance - 9.0).exp())
    };
    let clip = match data_path("a video") {
        Some(path) => read_array(&path)?,
        None => Array4::from_shape_fn((16, 40, 48, 3), drifting_blob).into_dyn(),
    };
    let mut random = Random::seeded();
    let kept = clip.mapv(|_| random.below(10) == 0);
    let seen = Observations::from_masked(clip.view(), kept.view())?;

    for penalty in [Penalty::Trace, Penalty::Envelope, Penalty::Auto] {
        let exact = Completion::new()
            .penalty(penalty)
            .lambda(0.0)
            .bounds([0.0, 255.0]);
        let filled = exact.fit_observations::<f64>(&seen)?;
        let (report, errors) = (filled.report(), &filled.array() - &clip);
        let hidden = errors.into_iter().zip(&kept).filter(|(_, kept)| !**kept);
        let psnr = 20.0 * (255.0 / rmse(hidden.map(|(error, _)| error))).log10();
        println!(
            "{penalty:<9} {psnr:.2} dB in {:.1} s, by {}",
            report.seconds, report.params.penalty
        );
    }
    Ok(())
}
