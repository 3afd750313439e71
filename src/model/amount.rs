//! A setting that has a scale.

/// Validation works in relative amounts, which carry over from a fold or a crop to the whole data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Amount {
    /// In the data's units.
    Given(f64),
    /// A multiple of the setting's natural size on the data at hand.
    Relative(f64),
}

impl Amount {
    pub fn or(given: Option<f64>, multiple: f64) -> Self {
        given.map_or(Self::Relative(multiple), Self::Given)
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Given(0.0) | Self::Relative(0.0))
    }

    /// In the solver's units, one of which is `unit` in the data's. `natural` is in the solver's.
    pub fn resolve(self, unit: f64, natural: f64) -> f64 {
        match self {
            Self::Given(value) => value / unit,
            Self::Relative(multiple) => multiple * natural,
        }
    }

    /// What was given, exactly as it was, or else what was `found`.
    pub fn given_or(self, found: f64) -> f64 {
        if let Self::Given(given) = self {
            given
        } else {
            found
        }
    }
}
