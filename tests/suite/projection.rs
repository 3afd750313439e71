//! New slices, scored on fitted loadings.

use modefold::ndarray::{Array1, ArrayD, Axis, Slice, s};
use modefold::{Center, Completion, Observations};

use crate::support::*;

#[test]
fn fitted_slices_project_to_their_own_scores() {
    let mut random = Random::new(8);
    let tensor = random.low_rank(&[8, 12, 10], 3);
    let slices = random.thin(
        &tensor.slice_axis(Axis(0), Slice::from(..3)).to_owned(),
        0.6,
    );
    for device in devices() {
        let tucker = Completion::new()
            .ranks(&[3, 3, 3])
            .lambda(1e-6)
            .center(Center::None);
        for builder in [Completion::new().rank(3), tucker] {
            let done = builder.factors(true).fit(tensor.view()).unwrap();
            let factors = done.report().factors.as_ref().unwrap();
            let scores = factors
                .project(&device, &Observations::from_array(slices.view()))
                .unwrap();
            assert_close(
                distance(&scores, factors.loadings()[0].slice(s![..3, ..])),
                0.0,
                1e-2,
                &device,
            );
            let turned = Observations::from_array(tensor.t());
            assert_fails(factors.project(&device, &turned), &["n x 12 x 10"]);
        }
    }
}

#[test]
fn scores_on_non_negative_loadings_are_not_negative() {
    let mut random = Random::new(9);
    let [samples, left, right] =
        [6, 9, 8].map(|size| random.normal((size, 2)).mapv(|value| value.max(0.0)));
    let slice = |scores: Array1<f64>| (&left * &scores).dot(&right.t());
    let tensor = ArrayD::from_shape_fn(vec![6, 9, 8], |at| {
        slice(samples.row(at[0]).to_owned())[[at[1], at[2]]]
    });
    let done = Completion::new()
        .rank(2)
        .nonnegative(true)
        .factors(true)
        .fit(tensor.view())
        .unwrap();
    let new = slice(Array1::from(vec![1.0, -0.5])).insert_axis(Axis(0));
    for device in devices() {
        let factors = done.report().factors.as_ref().unwrap();
        let scores = factors
            .project(&device, &Observations::from_array(new.view()))
            .unwrap();
        assert!(scores.iter().any(|&score| score > 0.0), "{scores}");
        assert_close(
            scores.fold(1.0, |least: f64, &score| least.min(score)),
            0.0,
            1e-6,
            &device,
        );
    }
}
