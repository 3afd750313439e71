//! Excess-risk bounds for multi-task learning.
//!
//! Each bounds, with probability at least `1 - delta`, how far the mean risk of the empirical
//! minimiser is above the best in its class. All assume that
//!
//! - the loss takes values in `[0, 1]` and is `lipschitz`-Lipschitz in the prediction;
//! - every input has norm at most 1;
//! - each task has the same number of rows, drawn independently.
//!
//! The squared loss meets the first only on bounded data, after rescaling.
//!
//! ```
//! use modefold::bounds::Study;
//!
//! let study = Study::new(1000, 50, 1.0, 0.05)?;
//! assert!(study.trace_norm(1.0, 0.1)? < study.trace_norm(1.0, 1.0)?);
//! # Ok::<(), modefold::Error>(())
//! ```

use std::f64::consts::PI;

use crate::error::{Result, require_non_negative, require_positive, require_probability};

/// The size of a study, and the confidence wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Study {
    tasks: f64,
    rows: f64,
    lipschitz: f64,
    delta: f64,
}

impl Study {
    /// `tasks` tasks of `rows` rows each.
    ///
    /// # Errors
    /// Unless the counts and `lipschitz` are above 0, and `delta` is between 0 and 1.
    pub fn new(tasks: usize, rows: usize, lipschitz: f64, delta: f64) -> Result<Self> {
        let (tasks, rows) = (tasks as f64, rows as f64);
        [("tasks", tasks), ("rows", rows), ("lipschitz", lipschitz)]
            .into_iter()
            .try_for_each(|(name, value)| require_positive(name, Some(value)))?;
        require_probability("delta", Some(delta))?;
        Ok(Self {
            tasks,
            rows,
            lipschitz,
            delta,
        })
    }

    fn confidence(&self, events: f64, samples: f64) -> f64 {
        (8.0 * (events / self.delta).ln() / samples).sqrt()
    }

    /// For weights with `|W|_tr <= radius sqrt(T)`. `second_moment` is the spectral norm of the inputs'
    /// second moment, pooled over the tasks. Maurer and Pontil 2013.
    ///
    /// # Errors
    /// If an argument is negative.
    pub fn trace_norm(&self, radius: f64, second_moment: f64) -> Result<f64> {
        non_negative([("radius", radius), ("second_moment", second_moment)])?;
        let all = self.rows * self.tasks;
        let complexity = (second_moment / self.rows).sqrt() + (2.0 * (all.ln() + 1.0) / all).sqrt();
        Ok(2.0 * self.lipschitz * radius * complexity + self.confidence(3.0, all))
    }

    /// For a dictionary of `atoms` atoms and codes with `|g|_1 <= alpha`, on the training tasks.
    /// `trace` and `spectral` are the mean trace and spectral norms of the tasks' empirical second
    /// moments. Maurer, Pontil and Romera-Paredes 2013.
    ///
    /// # Errors
    /// If an argument is negative, or there is no atom.
    pub fn dictionary(&self, atoms: usize, alpha: f64, trace: f64, spectral: f64) -> Result<f64> {
        let (atoms, all) = (
            check_dictionary(atoms, alpha, trace, spectral)?,
            self.rows * self.tasks,
        );
        let complexity = (8.0 * spectral * (2.0 * atoms).ln() / self.rows).sqrt()
            + (2.0 * trace * (atoms + 12.0) / all).sqrt();
        Ok(self.lipschitz * alpha * complexity + self.confidence(4.0, all))
    }

    /// As [`Study::dictionary`], on a new task from the same environment as the training tasks.
    /// `spectral` stands in for its expectation over that environment.
    ///
    /// # Errors
    /// As for [`Study::dictionary`].
    pub fn dictionary_transfer(
        &self,
        atoms: usize,
        alpha: f64,
        trace: f64,
        spectral: f64,
    ) -> Result<f64> {
        let atoms = check_dictionary(atoms, alpha, trace, spectral)?;
        let complexity = 4.0 * (spectral * (2.0 + atoms.ln()) / self.rows).sqrt()
            + atoms * (2.0 * PI * trace / self.tasks).sqrt();
        Ok(self.lipschitz * alpha * complexity + self.confidence(4.0, self.tasks))
    }

    /// The lambda that theory suggests for `l21` under the squared loss, with Gaussian noise of
    /// deviation `sigma` and features of unit mean square. It uses only the study's counts. Lounici,
    /// Pontil, van de Geer and Tsybakov 2011.
    ///
    /// # Errors
    /// If `sigma` is negative, or there is no feature.
    pub fn l21_lambda(&self, features: usize, sigma: f64) -> Result<f64> {
        require_positive("features", Some(features as f64))?;
        non_negative([("sigma", sigma)])?;
        Ok(4.0 * sigma / (self.rows * self.tasks).sqrt()
            * (1.0 + 4.0 * (features as f64).ln() / self.tasks).sqrt())
    }
}

fn non_negative<const N: usize>(arguments: [(&'static str, f64); N]) -> Result<()> {
    arguments
        .into_iter()
        .try_for_each(|(name, value)| require_non_negative(name, Some(value)))
}

fn check_dictionary(atoms: usize, alpha: f64, trace: f64, spectral: f64) -> Result<f64> {
    require_positive("atoms", Some(atoms as f64))?;
    non_negative([("alpha", alpha), ("trace", trace), ("spectral", spectral)])?;
    Ok(atoms as f64)
}
