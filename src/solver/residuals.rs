//! ADMM's relative residuals, and the change of step size that balances them.
//!
//! ```text
//! primal^2 = sum beta |B - X|^2 / sum beta |X|^2
//! dual^2   = sum beta |X - previous X|^2 / sum beta |Z - X|^2
//! ```

/// Either denominator can vanish: `X` under a strong penalty, `Z - X` under a weak one. Each is
/// kept above a share of the other.
const SIZE_FLOOR: f64 = 1e-2;
const MULTIPLIER_FLOOR: f64 = 1e-6;
/// The ratio of residuals that is left alone.
const IMBALANCE: f64 = 5.0;
const LARGEST_CHANGE: f64 = 5.0;

/// The four sums above, over blocks that share a step size.
#[derive(Clone, Copy, Default)]
pub(super) struct Residuals {
    gap: f64,
    size: f64,
    movement: f64,
    multiplier: f64,
}

impl Residuals {
    /// Adds a block's sums from its two passes. The second pair is already weighted.
    pub fn add(&mut self, step: f64, sums: &[f64]) {
        self.gap += step * sums[0];
        self.size += step * sums[1];
        self.movement += sums[2];
        self.multiplier += sums[3];
    }

    fn relative(part: f64, whole: f64, floor: f64) -> f64 {
        if part == 0.0 {
            0.0
        } else {
            (part / whole.max(floor)).sqrt().min(1e6)
        }
    }

    pub fn primal(&self) -> f64 {
        Self::relative(self.gap, self.size, SIZE_FLOOR * self.multiplier)
    }

    pub fn dual(&self) -> f64 {
        Self::relative(self.movement, self.multiplier, MULTIPLIER_FLOOR * self.size)
    }

    /// The estimate's relative change, which stands in for the dual residual where the multipliers
    /// are driven to zero on purpose.
    pub fn change(&self) -> f64 {
        Self::relative(self.movement, self.size, MULTIPLIER_FLOOR * self.multiplier)
    }

    /// The factor on thresholds, which are inverse steps, that brings the residuals closer.
    pub fn rebalance(&self) -> f64 {
        let ratio = self.dual() / self.primal();
        if ratio.ln().abs() > IMBALANCE.ln() {
            ratio.sqrt().clamp(1.0 / LARGEST_CHANGE, LARGEST_CHANGE)
        } else {
            1.0
        }
    }
}
