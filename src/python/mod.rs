//! `modefold._native`, the extension module under the Python package.
//!
//! It is private to `python/modefold`, which prepares every argument. Settings and reports cross as
//! JSON, so that each is defined once, in the library.

mod arrays;
mod cells;
mod completion;
mod compression;
mod cp_model;
mod devices;
mod errors;
mod factors;
mod imputer;
mod job;
mod json;
mod labels;
mod long_table;
mod model;
mod ops;
mod pickling;
mod pool;
mod pooling;
mod table;
mod table_model;
mod wide;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        cells::complete_cells,
        completion::complete,
        compression::{compress, decompress},
        cp_model::CpModel,
        devices::adapters,
        errors::in_keywords,
        factors::project,
        imputer::Imputer,
        job::Job,
        labels::{spell_moment, spell_number},
        model::{Model, Predictions},
        ops::{cp, expand, fold, matmul, mode_product, prox, solve, svd, tucker, unfold},
        pooling::pool_estimates,
        table::{has_codes, has_dates, is_identifier, numbers_among_words, term_columns},
        table_model::TableModel,
        wide::{complete_table, table_modes},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
