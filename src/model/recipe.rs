//! Settings in a form that carries over between a fold, a crop and the whole data.

use std::collections::BTreeMap;

/// Every setting of one fit, for a family whose settings are `P`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Recipe<P> {
    /// Those that were given, and those that need no scaling.
    pub params: P,
    pub lambda: Amount,
    /// The [`Scaled`] settings that validation has moved from their neutral multiples, by name.
    multiples: BTreeMap<&'static str, f64>,
}

/// A setting whose good values depend on the size and spread of the data.
pub(crate) struct Scaled<P> {
    pub name: &'static str,
    pub given: fn(&P) -> Option<f64>,
    /// The multiple of its natural size that serves until validation finds a better one.
    pub neutral: f64,
}

/// Validation works in relative amounts, which mean the same on part of the data as on all of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Amount {
    /// In the data's units.
    Given(f64),
    /// A multiple of the setting's natural size on the data at hand.
    Relative(f64),
}

/// How a setting is measured on one data set.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    /// One of the solver's units, in the data's.
    pub unit: f64,
    /// The natural size, in the solver's units.
    pub natural: f64,
}

impl<P: Clone> Recipe<P> {
    pub fn of(params: P, lambda: Amount) -> Self {
        Self {
            params,
            lambda,
            multiples: BTreeMap::new(),
        }
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    pub fn multiple(&self, setting: &Scaled<P>) -> f64 {
        *self.multiples.get(setting.name).unwrap_or(&setting.neutral)
    }

    pub fn set_multiple(&mut self, setting: &Scaled<P>, multiple: f64) {
        // Recipes that mean the same must compare equal.
        if multiple == setting.neutral {
            self.multiples.remove(setting.name);
        } else {
            self.multiples.insert(setting.name, multiple);
        }
    }

    pub fn amount(&self, setting: &Scaled<P>) -> Amount {
        Amount::or((setting.given)(&self.params), self.multiple(setting))
    }

    pub fn set_lambda_multiple(&mut self, multiple: f64) {
        self.lambda = Amount::Relative(multiple);
    }
}

impl Amount {
    pub fn or(given: Option<f64>, multiple: f64) -> Self {
        given.map_or(Self::Relative(multiple), Self::Given)
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Given(0.0) | Self::Relative(0.0))
    }

    pub fn in_solver_units(self, scale: Scale) -> f64 {
        match self {
            Self::Given(value) => value / scale.unit,
            Self::Relative(multiple) => multiple * scale.natural,
        }
    }

    /// What was given stays exactly as it was.
    pub fn in_data_units(self, scale: Scale) -> f64 {
        match self {
            Self::Given(value) => value,
            Self::Relative(_) => self.in_solver_units(scale) * scale.unit,
        }
    }
}
