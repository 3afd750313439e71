//! The penalty `smooth`, against its objective written out in plain loops.

use modefold::ndarray::{Array2, ArrayD, Ix2};
use modefold::{Completion, Device, Observations, Penalty, Precision};

use crate::support::*;

const STIFFNESS: [f64; 2] = [1.0, 0.3];
const TENSION: f64 = 0.5;
/// Each has a median step of 1.
const PLACES: [&[f64]; 2] = [
    &[0.0, 1.0, 2.0, 5.0, 6.0, 6.5, 7.5, 10.0],
    &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0],
];

fn width(places: &[f64], at: usize) -> f64 {
    let (before, after) = (at.max(1) - 1, (at + 1).min(places.len() - 1));
    (places[after] - places[before]) / (after - before) as f64
}

fn penalty(w: &Array2<f64>) -> f64 {
    let term = |((i, j), &value): ((usize, usize), &f64)| {
        let (at, mut laplacian) = ([i, j], 0.0);
        for (mode, places) in PLACES.iter().enumerate() {
            for other in [at[mode].wrapping_sub(1), at[mode] + 1]
                .into_iter()
                .filter(|&other| other < places.len())
            {
                let mut near = at;
                near[mode] = other;
                let slope = (value - w[near]) / (places[other] - places[at[mode]]).abs();
                laplacian += STIFFNESS[mode] * slope / width(places, at[mode]);
            }
        }
        width(PLACES[0], i) * width(PLACES[1], j) * laplacian * (laplacian + TENSION * value) / 2.0
    };
    w.indexed_iter().map(term).sum()
}

fn spline(lambda: f64) -> Completion {
    Completion::new()
        .penalty(Penalty::Smooth)
        .stiffness(&STIFFNESS)
        .tension(TENSION)
        .lambda(lambda)
}

#[test]
fn it_reaches_the_optimum_on_uneven_coordinates() {
    let mut random = Random::new(1);
    let noise = random.normal(vec![8, 6]);
    let values = random.thin(&noise, 0.5);
    let seen = Observations::from_array(values.view())
        .with_coordinates(0, PLACES[0])
        .unwrap();
    let exact = spline(0.0).precision(Precision::F64).device(&Device::cpu());
    let builders = devices()
        .into_iter()
        .flat_map(|device| [0.0, 0.7].map(|lambda| (spline(lambda).device(&device), lambda, 1e-3)));
    for (builder, lambda, tolerance) in builders.chain([(exact, 0.0, 1e-8)]) {
        let done = builder
            .denoise(true)
            .tol(tolerance / 100.0)
            .fit_observations::<f64>(&seen)
            .unwrap();
        let objective = |w: &Array2<f64>| {
            let misfit: f64 = w
                .iter()
                .zip(&values)
                .map(|(w, y)| (w - y).powi(2).max(0.0) / 2.0)
                .sum();
            if lambda == 0.0 {
                penalty(w)
            } else {
                misfit + lambda * penalty(w)
            }
        };
        let fitted = done
            .array()
            .into_dimensionality::<Ix2>()
            .unwrap()
            .to_owned();
        assert_close(
            done.report().objective / objective(&fitted),
            1.0,
            1e-4,
            lambda,
        );
        // The objective is quadratic, so a central difference is its slope.
        for (cell, _) in fitted
            .indexed_iter()
            .filter(|((i, j), _)| lambda > 0.0 || values[[*i, *j]].is_nan())
        {
            let [up, down] = [0.5, -0.5].map(|step| {
                let mut moved = fitted.clone();
                moved[cell] += step;
                objective(&moved)
            });
            assert_close(up - down, 0.0, tolerance, (lambda, cell));
        }
    }
}

/// A small lambda holds the observations all but still, and makes every cell an unknown.
#[test]
fn a_few_gaps_are_filled_as_on_the_whole_grid() {
    let mut values: ArrayD<f64> = Random::new(3).normal(vec![40, 30]);
    (0..12).for_each(|at| values[[at / 4, 10 + at % 4]] = f64::NAN);
    let places: Vec<f64> = (0..40)
        .map(|at| f64::from(at) + 0.4 * f64::from(at).sin())
        .collect();
    let seen = Observations::from_array(values.view())
        .with_coordinates(0, &places)
        .unwrap();
    let fit = |builder: Completion| builder.fit_observations::<f64>(&seen).unwrap();
    let whole = fit(spline(1e-8).precision(Precision::F64).tol(1e-12));
    for device in devices() {
        let few = fit(spline(0.0).device(&device).tol(1e-6));
        assert_close(distance(few.array(), whole.array()), 0.0, 1e-4, &device);
        assert_close(
            1e-8 * few.report().objective / whole.report().objective,
            1.0,
            1e-4,
            &device,
        );
    }
}

#[test]
fn only_the_gaps_go_to_the_device_and_only_scalars_come_back() {
    let Some(gpu) = gpu() else { return };
    let mut values: ArrayD<f64> = Random::new(2).normal(vec![300, 300]);
    (0..900).for_each(|at| values[[100 + at / 30, 100 + at % 30]] = f64::NAN);
    let [short, long] = [2, 5].map(|cap| {
        let done = spline(0.0)
            .tol(1e-30)
            .max_iter(cap)
            .device(&gpu)
            .fit(values.view())
            .unwrap();
        done.report().transfers.unwrap()
    });
    assert!(short.bytes_up < 4 * 300 * 300 / 4, "{short:?}");
    assert_eq!(
        (long.reads - short.reads, long.bytes_up),
        (3, short.bytes_up)
    );
    assert!(long.bytes_down - short.bytes_down <= 3 * 32, "{long:?}");
}
