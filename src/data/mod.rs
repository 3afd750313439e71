//! What is fitted, on the host: observations, tasks, and their scaling.

mod axis;
mod calendar;
mod choice;
mod columns;
mod counted;
mod csr;
mod derived;
mod effects;
mod element;
mod encoder;
mod encoding;
mod features;
mod gaps;
mod identifiers;
mod indexer;
mod loss;
mod missing;
mod observations;
mod pages;
mod preparation;
mod products;
mod profile;
mod real;
mod schema;
mod screen;
mod screened;
mod side;
mod slice_scale;
mod sparse_encoding;
mod splice;
mod standardise;
mod summary;
mod task_index;
mod tasks;
mod tasks_check;
mod term;

pub(crate) use axis::{Axis, Role, Variable};
pub(crate) use choice::choice;
pub(crate) use counted::{Outcome, TrialTotals};
pub(crate) use csr::Csr;
pub(crate) use derived::Derivation;
pub use element::Element;
pub(crate) use encoder::Encoder;
pub(crate) use encoding::{Encoding, likeliest};
pub(crate) use features::Features;
pub use gaps::GapKind;
pub(crate) use gaps::{GapMap, KINDS, Pattern, is_sparse};
pub(crate) use indexer::{Fibres, Indexer};
pub use loss::{Loss, Metric};
pub(crate) use missing::NETCDF_FILL;
pub use missing::is_named;
pub(crate) use observations::Listed;
pub use observations::Observations;
pub(crate) use pages::zeroed;
pub(crate) use preparation::Preparation;
pub use preparation::{Center, Transform};
pub use real::Real;
pub(crate) use real::sealed::{AnyView, Sealed};
pub(crate) use real::{Floats, convert, epsilon};
pub(crate) use schema::{Along, SimpleFill, Smoother};
pub use schema::{ColumnSchema, Kind, Layout, Schema};
pub(crate) use screen::Screen;
#[cfg(feature = "cli")]
pub use screen::trusted;
pub(crate) use screened::Screened;
pub(crate) use side::{PlacedSide, SideFeatures};
pub(crate) use sparse_encoding::SparseEncoding;
pub(crate) use splice::Splice;
pub(crate) use standardise::Standardiser;
pub(crate) use summary::{Moments, Summary};
pub(crate) use task_index::TaskIndex;
pub(crate) use tasks::Target;
pub use tasks::Tasks;
#[cfg(any(feature = "cli", feature = "python"))]
pub use term::Term;

/// More columns than this are unlikely to be variables, so they share one unit, transform and weight.
pub(crate) const MOST_COLUMNS: usize = 256;

/// Whether a matrix has the shape of a table, whose columns may each have their unit.
pub(crate) fn is_tall(rows: usize, columns: usize) -> bool {
    columns <= MOST_COLUMNS.min(rows / 2)
}

/// A random stream that is the same on every platform and in every release. `purpose` separates the uses of a seed.
pub(crate) fn generator(seed: u64, purpose: u64) -> rand::rngs::ChaCha8Rng {
    let mut generator = <rand::rngs::ChaCha8Rng as rand::SeedableRng>::seed_from_u64(seed);
    generator.set_stream(purpose);
    generator
}

/// The quantile at `share`, by nearest rank, or NaN if there are no values.
pub(crate) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else {
        return f64::NAN;
    };
    *values
        .select_nth_unstable_by((share * last as f64).round() as usize, f64::total_cmp)
        .1
}

/// Formats a shape as `32 x 112 x 160`.
pub(crate) fn format_shape(shape: &[usize]) -> String {
    shape
        .iter()
        .map(usize::to_string)
        .collect::<Vec<_>>()
        .join(" x ")
}

/// Renumbers folds from 0 without gaps. `given` is the number of fold labels, which must equal `rows`.
pub(crate) fn number_folds(
    folds: impl Iterator<Item = usize> + Clone,
    given: usize,
    rows: usize,
) -> crate::Result<Vec<u32>> {
    let distinct: Vec<usize> = folds
        .clone()
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect();
    if given != rows || !(2..=1000).contains(&distinct.len()) {
        let found = format!("{given} labels of {} folds", distinct.len());
        return Err(crate::Error::argument(
            "folds",
            found,
            format!("{rows} labels of 2 to 1000 folds"),
        ));
    }
    Ok(folds
        .map(|fold| distinct.partition_point(|&other| other < fold) as u32)
        .collect())
}
