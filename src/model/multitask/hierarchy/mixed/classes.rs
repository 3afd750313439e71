//! Many classes, each with equations of its own, so that the work grows only as their number.
//!
//! Given the other classes' logits, a softmax is a choice between two: this class, or any of its rivals.
//! Stepping the classes in turn reaches the softmax's mode. Their covariances ignore one another.

use super::equations::Equations;
use super::link::exponentials;
use crate::backend::{Backend, Entrywise};
use crate::error::Result;

/// Calls `step` on each class in turn, with its link refreshed against the others' latest logits.
pub(super) fn sweep<B: Backend>(
    backend: &B,
    classes: &mut [Equations<B>],
    mut step: impl FnMut(&mut Equations<B>) -> Result<()>,
) -> Result<()> {
    let rows = classes[0].link.rows;
    let odds = |class: &Equations<B>| exponentials(backend, &class.link.predictions, rows);
    // Subtracting a class from the total would lose its rivals where it is nearly certain.
    let mut later = vec![backend.zeros(rows)];
    for class in classes[1..].iter().rev() {
        let mut sum = odds(class);
        backend.combine(&mut sum, 1.0, &[(1.0, &later[later.len() - 1])]);
        later.push(sum);
    }
    let mut earlier = backend.zeros(rows);
    for (class, mut rivals) in classes.iter_mut().zip(later.into_iter().rev()) {
        backend.combine(&mut rivals, 1.0, &[(1.0, &earlier)]);
        backend.entrywise(Entrywise::Log, &mut rivals, &[], None);
        class.link.rivals = Some(rivals);
        class.link.refresh(backend);
        step(class)?;
        backend.combine(&mut earlier, 1.0, &[(1.0, &odds(class))]);
    }
    Ok(())
}

/// Makes each effect sum to 0 over the classes. It does so at the mode, but only the priors pull it there.
pub(super) fn centre<B: Backend>(backend: &B, classes: &mut [Equations<B>]) {
    let (share, mut mean) = (1.0 / classes.len() as f64, classes[0].snapshot(backend));
    for (at, class) in classes.iter_mut().enumerate() {
        for (sum, values) in mean.iter_mut().zip(class.state()) {
            backend.combine(sum, f64::from(at > 0), &[(share, values)]);
        }
    }
    for class in classes {
        for (values, mean) in class.state().zip(&mean) {
            backend.combine(values, 1.0, &[(-1.0, mean)]);
        }
    }
}
