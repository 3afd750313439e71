//! `modefold complete`.

mod arguments;
mod array;
mod cells;
mod mask;
pub mod output;
mod pictures;
mod score;
mod windows;

use anyhow::{Result, bail};

pub use self::arguments::Arguments;
pub use self::array::numbered_queries;
pub use self::score::Score;
use crate::common::{Common, Usage, check_outputs};
use crate::files::kind::Kind;
use crate::files::npy::{self, Values};
use crate::files::picture;
use crate::summary;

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
    check_outputs(
        [&arguments.output]
            .into_iter()
            .chain(&arguments.outliers)
            .chain(&arguments.save)
            .chain(&arguments.solver.report),
        [&arguments.input]
            .into_iter()
            .chain(&arguments.mask)
            .chain(&arguments.at),
    )?;
    let report = match kind {
        Kind::Table => cells::run(arguments, common)?,
        Kind::Video => windows::run(arguments, common)?,
        Kind::Image => {
            let (values, element) = picture::read(&arguments.input)?;
            array::run(arguments, common, values, element)?
        }
        Kind::Npy => match npy::read(&arguments.input)? {
            (Values::F32(values), element)
                if common.precision == Some(modefold::Precision::F64) =>
            {
                array::run(arguments, common, values.mapv(f64::from), element)?
            }
            (Values::F32(values), element) => array::run(arguments, common, values, element)?,
            (Values::F64(values), element) => array::run(arguments, common, values, element)?,
        },
    };
    common.print(&report, &summary::text(&report))
}
