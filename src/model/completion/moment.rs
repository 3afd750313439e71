//! Standardises a variable by its mean and deviation, and restores it.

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
