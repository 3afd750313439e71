//! The flag `--kind`, of `complete` and `fit`.

use anyhow::Result;
use modefold::Kind;

use crate::common::listed;
use crate::files::table::Table;

#[derive(clap::Args)]
pub struct Kinds {
    #[arg(long = "kind", value_name = "COL=KIND", value_parser = parse, help_heading = "Tables", help = format!(
        "A column's kind: {}. real also makes data of codes such as -9999, and alone it is for all numbers. It may be repeated",
        listed(Kind::ALL)
    ))]
    given: Vec<(Option<String>, Kind)>,
}

fn parse(text: &str) -> Result<(Option<String>, Kind), String> {
    let (column, kind) = text
        .rsplit_once('=')
        .map_or((None, text), |(column, kind)| (Some(column.into()), kind));
    match kind
        .parse()
        .map_err(|error: modefold::Error| error.to_string())?
    {
        kind if column.is_some() || kind == Kind::Real => Ok((column, kind)),
        kind => Err(format!("name its column, as in COL={kind}")),
    }
}

impl Kinds {
    /// Whether every number is real.
    pub fn are_all_real(&self) -> bool {
        self.given.iter().any(|given| given.0.is_none())
    }

    /// The columns that are named, with their kinds.
    pub fn named(&self) -> impl Iterator<Item = (&str, Kind)> {
        self.given
            .iter()
            .filter_map(|(name, kind)| Some((name.as_deref()?, *kind)))
    }

    /// The kind of each of the table's columns, where one was given.
    pub fn by_column(&self, table: &Table) -> Result<Vec<Option<Kind>>> {
        let mut kinds = vec![None; table.width()];
        for (name, kind) in self.named() {
            kinds[table.column(name)?] = Some(kind);
        }
        Ok(kinds)
    }
}
