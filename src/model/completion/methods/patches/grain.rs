//! The grain of a still scene: what a frame has and its neighbours lack, such as a camera's noise.
//!
//! Groups cannot learn it, since their patches hold it only where they were observed. But it may be
//! alike at nearby places of a frame, and held-out observations tell how much.

use crate::backend::patches::Diffusion;
use crate::backend::{Backend, Entrywise};

/// These steps of diffusion blur by about one and a half pixels.
const BLURS: usize = 5;
const BLUR_RELAXATION: f64 = 0.8;
/// A gain within this many standard errors of 0 is not significant, and is set to 0.
const SIGNIFICANCE: f64 = 2.0;

/// The blurred differences of the observations from the adjacent frames, each clipped to `limit`.
pub(super) fn nearby<B: Backend>(
    backend: &B,
    (shape, channels): ([usize; 3], usize),
    observed: &[u32],
    estimate: &B::Array,
    limit: f64,
) -> B::Array {
    let len = shape.iter().product::<usize>() * channels;
    let along = |weights, relaxation| Diffusion {
        shape,
        channels,
        weights,
        correlation: 0.0,
        relaxation,
    };
    let gaps = backend.upload_indices(observed.iter().map(|word| !word).collect());
    let start = backend.duplicate(estimate, len);
    let mut grain = backend.diffuse(&along([1.0, 0.0, 0.0], 1.0), 1, &gaps, start);
    backend.combine(&mut grain, -1.0, &[(1.0, estimate)]);
    let bound = backend.filled(len, -limit);
    for _ in 0..2 {
        backend.entrywise(Entrywise::Larger, &mut grain, &[&bound], None);
        backend.combine(&mut grain, -1.0, &[]);
    }
    let (nothing, blur) = (
        backend.upload_indices(vec![0; observed.len()]),
        along([0.0, 1.0, 1.0], BLUR_RELAXATION),
    );
    (0..BLURS).fold(grain, |grain, _| backend.diffuse(&blur, 1, &nothing, grain))
}

/// The regression slope of error on grain, from `[grain, error]` pairs, shrunk by its standard error.
pub(super) fn gain(pairs: impl Iterator<Item = [f64; 2]>) -> f64 {
    let (mut products, mut squares, mut variance) = (0.0, 0.0, 0.0);
    for [grain, error] in pairs {
        products += grain * error;
        squares += grain * grain;
        variance += (grain * error).powi(2);
    }
    let signal_share = 1.0 - SIGNIFICANCE.powi(2) * variance / (products * products);
    if signal_share > 0.0 {
        signal_share.sqrt() * products / squares
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_is_found_only_where_there_is_one() {
        let pairs = |slope: f64| {
            (0..2000)
                .map(f64::from)
                .map(move |at| [at.sin(), slope * at.sin() + (2.7 * at).cos()])
        };
        assert!((gain(pairs(3.0)) - 3.0).abs() < 0.05);
        assert_eq!([gain(pairs(0.0)), gain([[0.0, 1.0]].into_iter())], [0.0; 2]);
    }
}
