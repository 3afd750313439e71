//! `modefold complete`.

mod arguments;
mod array;
mod cells;
pub mod factors;
mod hints;
mod mask;
mod number;
pub mod output;
mod pictures;
pub mod score;
mod settings;
mod video;
pub mod wide;

use anyhow::{Result, bail};
use modefold::internal::Draft;

pub use self::arguments::Arguments;
pub use self::array::numbered_queries;
use crate::common::Common;
use crate::files::atomic::check_outputs;
use crate::files::extras::Extras;
use crate::files::kind::Kind;
use crate::files::npy::{self, Values};
use crate::files::picture;
use crate::summary;
use crate::usage::Usage;

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let kind = Kind::of(&arguments.input)?;
    for (flag, given, kinds) in arguments.input_flags() {
        if given && !kinds.contains(&kind) {
            bail!(Usage(format!(
                "{flag} does not apply to {}",
                arguments.input.display()
            )));
        }
    }
    let table = (kind == Kind::Table)
        .then(|| common.table_with_text(&arguments.input))
        .transpose()?;
    let is_wide = table
        .as_ref()
        .map_or(Ok(false), |(table, _)| arguments.is_wide(table))?;
    let side_paths = [
        arguments.interval_paths(is_wide),
        arguments.imputation_paths(),
    ]
    .concat();
    check_outputs(arguments.outputs().chain(&side_paths), arguments.inputs())?;
    arguments
        .factors
        .iter()
        .try_for_each(|folder| factors::check_folder(folder))?;
    let report = match kind {
        Kind::Table => match table.expect("it was read") {
            (table, bytes) if is_wide => wide::run(arguments, common, &table, &bytes)?,
            (table, bytes) => {
                drop(bytes);
                cells::run(arguments, common, table)?
            }
        },
        Kind::Video => video::run(arguments, common)?,
        Kind::Image => {
            let (values, element, extras) = picture::read(&arguments.input)?;
            array::run(arguments, common, values, element, &extras)?
        }
        Kind::Npy => {
            let (values, element) = npy::read(&arguments.input)?;
            let extras = &Extras::default();
            match values {
                Values::F32(values) if common.precision == Some(modefold::Precision::F64) => {
                    array::run(arguments, common, values.mapv(f64::from), element, extras)?
                }
                Values::F32(values) => array::run(arguments, common, values, element, extras)?,
                Values::F64(values) => array::run(arguments, common, values, element, extras)?,
            }
        }
    };
    // An interrupted fit has no bounds or imputations, and those of an earlier run must not pass for them.
    Draft::publish_held(&side_paths)?;
    common.print(&report, &summary::text(&report))
}
