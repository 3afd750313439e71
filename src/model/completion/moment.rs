//! Standardises a variable by its mean and deviation, and restores it.

use ndarray::Array2;

/// A variable's mean and deviation, in the solver's units. A constant one has a deviation of 0.
pub(crate) type Moment = [f64; 2];

pub(super) fn standardised(value: f64, [mean, deviation]: Moment) -> f64 {
    (value - mean)
        / if deviation > 0.0 {
            deviation
        } else {
            f64::INFINITY
        }
}

pub(super) fn restored(value: f64, [mean, deviation]: Moment) -> f64 {
    mean + value * deviation
}

/// Applies `rule` to `values`, which have a row for each of the `moments`.
pub(super) fn mapped(
    values: Vec<f64>,
    moments: &[Moment],
    rule: impl Fn(f64, Moment) -> f64,
) -> Array2<f64> {
    let shape = (moments.len(), values.len() / moments.len());
    let mut values = Array2::from_shape_vec(shape, values).expect("the shape is the array's");
    for (mut values, &moment) in values.rows_mut().into_iter().zip(moments) {
        values.mapv_inplace(|value| rule(value, moment));
    }
    values
}
