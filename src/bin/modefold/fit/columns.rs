//! The part that each of a table's columns plays in a fit.

use anyhow::{Result, bail};
use modefold::Kind;
use modefold::internal::Term;
use modefold::table::Column;

use super::{Arguments, term};
use crate::examples::{Columns, Named, known};
use crate::files::table::Table;
use crate::usage::Usage;

impl Arguments {
    pub(super) fn columns(&self, table: &Table) -> Result<Columns> {
        let named = |column: usize| (column, table.name(column).to_owned());
        let find = |names: &[String]| {
            names
                .iter()
                .map(|name| table.column(name).map(named))
                .collect::<Result<Vec<Named>>>()
        };
        let (fold_column, folds) = self.solver.fold_column(table)?.unzip();
        let mut columns = Columns {
            tasks: find(&self.task)?,
            targets: find(&self.target)?,
            weight: find(self.weight.as_slice())?.pop().map(|column| column.0),
            exposure: find(self.exposure.as_slice())?.pop(),
            trials: find(self.trials.as_slice())?.pop(),
            group: find(self.group.as_slice())?.pop(),
            folds,
            ..Columns::default()
        };
        let taken: Vec<usize> = columns
            .tasks
            .iter()
            .chain(&columns.targets)
            .chain(&columns.group)
            .chain(&columns.exposure)
            .chain(&columns.trials)
            .map(|column| column.0)
            .chain(columns.weight)
            .chain(fold_column)
            .collect();
        let (categorical, kinds) = (find(&self.categorical)?, self.kinds.by_column(table)?);
        let is_real = |&column: &usize| {
            kinds[column].map_or(self.kinds.are_all_real(), |kind| kind == Kind::Real)
        };
        columns.real = table.columns().filter(is_real).map(named).collect();
        let terms = self.features.iter().map(|text| term(table, text));
        let terms = terms.collect::<Result<Vec<_>>>()?;
        let mut features: Vec<Named> = table
            .columns()
            .filter(|column| terms.is_empty() && !taken.contains(column))
            .map(named)
            .collect();
        let mut add = |column: Named| {
            let is_new = !features.contains(&column);
            features.extend(is_new.then_some(column));
            is_new
        };
        for name in terms.iter().flat_map(Term::columns) {
            add(named(table.column(name)?));
        }
        let unlisted = Vec::from_iter(categorical.iter().filter(|&column| add(column.clone())));
        if terms.iter().any(|term| term.columns().count() > 1) {
            let unlisted = unlisted.into_iter().map(|column| column.1.clone());
            columns.terms = Some(terms.iter().map(Term::to_string).chain(unlisted).collect());
        }
        for feature in features {
            if columns.tasks.contains(&feature) || columns.targets.contains(&feature) {
                bail!(Usage(format!(
                    "the column {:?} cannot be both a feature and a task or target",
                    feature.1
                )));
            }
            let column = feature.0;
            let numeric = match kinds[column] {
                _ if categorical.contains(&feature) => false,
                Some(Kind::Identifier) => continue,
                Some(Kind::Time) if !table.is_numeric(column) => {
                    columns.dates.push(feature);
                    continue;
                }
                Some(kind) => !matches!(kind, Kind::Category | Kind::Key),
                // Nothing shows whether a later table will have numbers there, or text.
                None if terms.is_empty()
                    && (0..table.rows()).all(|row| known(table, row, column).is_empty()) =>
                {
                    columns.warnings.push(format!(
                        "the column {:?} is blank, so it is left out",
                        feature.1
                    ));
                    continue;
                }
                None if table.is_numeric(column) => {
                    self.kinds.are_all_real() || !table.is_padded(column)
                }
                None if let Some(complaint) = table.about_amounts(column) => bail!(complaint),
                None => table.with_stray_words(column).is_some(),
            };
            let is_labelled = categorical.contains(&feature) || kinds[column].is_some();
            let (name, cells) = (
                &feature.1,
                (0..table.rows()).map(|row| known(table, row, column)),
            );
            if !numeric && !is_labelled {
                match Column::new(name, cells)
                    .places(|row| table.place(row, column))
                    .has_dates()
                {
                    Ok(true) => {
                        columns.dates.push(feature);
                        continue;
                    }
                    Ok(false) => {}
                    Err(cause) => columns
                        .warnings
                        .push(format!("{cause}. The column counts as labels")),
                }
                if self.features.is_empty() && table.label_column(column, None)?.is_identifier() {
                    columns.warnings.push(format!("the column {name:?} looks like an identifier, so it is left out; --categorical keeps it"));
                    continue;
                }
            }
            if numeric {
                &mut columns.numeric
            } else {
                &mut columns.categories
            }
            .push(feature);
        }
        Ok(columns)
    }
}
