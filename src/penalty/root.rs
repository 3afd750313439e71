//! A bracketed root of a continuous function.

/// The root between two points, given with their values, which differ in sign. This is false
/// position with the Illinois rule, which halves the value at an end that will not move.
pub(super) fn between(
    mut old: (f64, f64),
    mut new: (f64, f64),
    function: impl Fn(f64) -> f64,
) -> f64 {
    for _ in 0..200 {
        let at = (old.0 * new.1 - new.0 * old.1) / (new.1 - old.1);
        if !at.is_finite() || new.1 == 0.0 {
            break;
        }
        if (at - new.0).abs() <= 1e-14 * at.abs() {
            return at;
        }
        let value = function(at);
        old = if (value < 0.0) != (new.1 < 0.0) {
            new
        } else {
            (old.0, old.1 / 2.0)
        };
        new = (at, value);
    }
    new.0
}
