//! The sizes and rates of training, which follow from the table's size alone.

use crate::backend::network::{ADAM_SHARES, AdamStep};

/// Twice Adam's usual rate, whose noise the running average removes.
const RATE: f64 = 2e-3;
/// A weight that no gradient supports halves in about 900 steps, so idle inputs fade within one training.
const WEIGHT_DECAY: f64 = 0.4;
/// It is light, since the decay and the early stop do most of the regularising.
const DROPOUT: f64 = 0.1;
/// The most epochs for up to `USUAL_ROWS`. More rows need fewer passes, by the root of their count.
const EPOCHS: f64 = 60.0;
const USUAL_ROWS: f64 = 2e4;
const FEWEST_EPOCHS: f64 = 10.0;
/// A small table's epochs are a few steps each, so it gets enough of them for this many.
const FEWEST_STEPS: f64 = 1500.0;
/// The patience, and the memory of the average, are the longer of some epochs and some steps.
const PATIENT_EPOCHS: usize = 4;
const PATIENT_STEPS: usize = 150;
const REMEMBERED_EPOCHS: usize = 2;
const REMEMBERED_STEPS: usize = 40;

pub(in crate::model) struct Schedule {
    pub batch: usize,
    /// The steps of an epoch, which is one pass over a member's rows.
    pub steps: usize,
    pub epochs: usize,
    /// Training ends once so many epochs have gained less than the tolerance.
    pub patience: usize,
    /// The shares dropped of the sparse inputs, and of each hidden layer.
    pub dropouts: [f64; 3],
    rate: f64,
    decay: f64,
}

impl Schedule {
    /// `rows` are a member's, and `sparse` counts the inputs that may be dropped.
    pub fn new(rows: usize, sparse: usize, effort: f64) -> Self {
        // An epoch has 32 steps while a batch is from 32 to 256 rows, and then 256 steps until it is 1,024.
        let batch = (rows / 32).clamp(32, 256).max((rows / 256).min(1024));
        let steps = rows.div_ceil(batch);
        let epochs = EPOCHS * (USUAL_ROWS / rows as f64).sqrt().min(1.0);
        let epochs = epochs.max(FEWEST_EPOCHS).max(FEWEST_STEPS / steps as f64);
        // Inputs are dropped only if each has few rows. Where it has many, losing one only adds noise.
        let of_inputs = (2.5 * sparse as f64 / rows as f64 - 0.1).clamp(0.0, 0.5);
        Self {
            batch: rows.div_ceil(steps),
            steps,
            epochs: (epochs * effort.sqrt()) as usize,
            patience: PATIENT_EPOCHS.max(PATIENT_STEPS / steps),
            dropouts: [of_inputs, DROPOUT, DROPOUT],
            rate: RATE,
            decay: WEIGHT_DECAY,
        }
    }

    /// For examples that are drawn afresh for each epoch. They are harder to learn by heart, and so bear a higher rate.
    pub fn drawn([batch, steps, epochs]: [usize; 3], decay: f64) -> Self {
        Self {
            batch,
            steps,
            epochs,
            patience: PATIENT_EPOCHS,
            dropouts: [0.0, DROPOUT, DROPOUT],
            rate: 1.5 * RATE,
            decay,
        }
    }

    /// What ends training once it is under the tolerance: the share that the last few epochs have taken
    /// off the held-out loss. `leasts` has the least loss so far after each epoch.
    pub fn residual(&self, leasts: &[f64]) -> f64 {
        match leasts.iter().nth_back(self.patience) {
            _ if leasts.len() >= self.epochs => 0.0,
            Some(earlier) => (1.0 - leasts[leasts.len() - 1] / earlier).max(0.0),
            None => 1.0,
        }
    }

    /// The step with this `number`, from 1. The rate falls to nothing over the last half of the epochs.
    pub fn step(&self, number: usize) -> AdamStep {
        let left = 1.0 - number as f64 / (self.epochs * self.steps + 1) as f64;
        let rate = self.rate * (2.0 * left).min(1.0);
        let [of_mean, of_square] = ADAM_SHARES.map(|share| 1.0 - (1.0 - share).powf(number as f64));
        let memory = REMEMBERED_STEPS.max(REMEMBERED_EPOCHS * self.steps) as f64;
        AdamStep {
            rate: rate * of_square.sqrt() / of_mean,
            keep: 1.0 - rate * self.decay,
            // The average soon forgets the random start.
            follow: memory.recip().max(4.0 / (number + 3) as f64),
        }
    }
}
