//! What a fit has learned, as named arrays. With them its method fills other observations, and learns nothing.

use std::collections::BTreeMap;

use ndarray::{Array, Array2, ArrayD, ArrayView, Dimension, Ix2};

use super::moment::Moment;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Learned(pub BTreeMap<String, ArrayD<f64>>);

impl Learned {
    pub(super) fn of_moments(moments: &[Moment]) -> Self {
        Self([("moments".into(), Array2::from(moments.to_vec()).into_dyn())].into())
    }

    /// The arrays may come from a file, and so are checked where they are used.
    pub(super) fn mismatch() -> Error {
        Error::Format("the model file is damaged: its arrays disagree in shape".into())
    }

    pub(super) fn put<D: Dimension>(&mut self, name: &str, array: Array<f64, D>) {
        self.0.insert(name.into(), array.into_dyn());
    }

    pub(super) fn get<D: Dimension>(&self, name: &str) -> Result<ArrayView<'_, f64, D>> {
        let array = self
            .0
            .get(name)
            .and_then(|array| array.view().into_dimensionality().ok());
        array.ok_or_else(Self::mismatch)
    }

    /// Each variable's, of which there must be this `count`.
    pub(super) fn moments(&self, count: usize) -> Result<Vec<Moment>> {
        let moments = self.get::<Ix2>("moments")?;
        if moments.dim() != (count, 2) {
            return Err(Self::mismatch());
        }
        Ok(moments
            .rows()
            .into_iter()
            .map(|row| [row[0], row[1]])
            .collect())
    }
}
