//! Fills in a wide table.

use std::time::Instant;

use ndarray::{Array2, ArrayView1, ArrayViewD};

use super::builder::Completion;
use crate::api::{FilledTable, Report};
use crate::data::{Indexer, Schema, Transform};
use crate::error::{Error, Result};
use crate::model::completion::CompletionParams;
use crate::table::{Arranged, Fitted, Inference, Wide};

/// The values, any lower and upper bounds and any outliers, each as `[rows, variables]`.
type Layers = [Option<Vec<f64>>; 4];

fn disordered(column: &str, ends: String) -> Error {
    Error::argument(
        "bounds",
        format!("{column}={ends}"),
        "two numbers, the lower first",
    )
}

impl Completion {
    /// Fills in a table's numbers and labels, with values that each column can have.
    ///
    /// With no setting of the model given, the layout is chosen on held-out cells. Otherwise it is the
    /// one that [`Wide::modes`] names. Each column is standardised, but for a least-squares `cp`.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if the table's times or labels cannot be read.
    pub fn fit_table(&self, table: &Wide) -> Result<FilledTable> {
        let started = Instant::now();
        let plain = Self {
            repairs: false,
            imputations: None,
            ..self.clone()
        };
        let inference = plain.inference(table)?;
        if (self.repairs || self.imputations.is_some()) && inference.refits {
            return Err(Error::data(
                "repair and imputations keep the good readings as they are, and so rule out a robust fit or denoising",
            ));
        }
        let mut arranged = table.arrange(inference)?;
        let faults = if self.repairs {
            plain.faults(table, &arranged)?
        } else {
            Vec::new()
        };
        let places = Vec::from_iter(faults.iter().map(|fault| fault.0));
        let inference = Inference {
            faults: &places,
            ..inference
        };
        if !faults.is_empty() {
            arranged = table.arrange(inference)?;
        }
        let mut filled = match self.imputations {
            Some(count) => plain.impute(table, (&mut arranged, inference), count)?,
            None => plain.fill_arranged(table, &mut arranged)?.0,
        };
        if self.repairs {
            filled.note_repairs(&faults);
        }
        let report = &mut filled.report;
        report.timings.prepare += started.elapsed().as_secs_f64() - report.seconds;
        report.seconds = started.elapsed().as_secs_f64();
        Ok(filled)
    }

    /// The result, and the layers of variables that it was made from.
    pub(in crate::api) fn fill_arranged(
        &self,
        table: &Wide,
        arranged: &mut Arranged,
    ) -> Result<(FilledTable, [Option<Array2<f64>>; 3])> {
        let (builder, bounds) = self.for_table(table, arranged)?;
        let (layers, mut report) = builder.fill_variables(arranged)?;
        let [values, lower, upper, outliers] = layers.map(|layer| {
            layer.map(|values| {
                Array2::from_shape_vec(arranged.shape(), values).expect("the shape is the array's")
            })
        });
        let values = values.unwrap_or_default();
        let errors = report.expected_errors.clone().unwrap_or_default();
        let fitted = Fitted {
            layers: [&None, &lower, &upper].map(|layer| layer.as_ref().unwrap_or(&values).view()),
            level: self.interval.filter(|_| lower.is_some()),
            refits: self.denoise || self.params.robust,
            bounds,
            wrong: errors.wrong,
            unpredictable: &errors.unpredictable,
            seed: None,
        };
        let mut fills = arranged.fills(table, &fitted);
        if !fills.wrong.is_empty() && self.learned.is_empty() {
            report.expected_errors.get_or_insert_default().wrong = std::mem::take(&mut fills.wrong);
        }
        report.warnings.splice(0..0, fills.warnings.drain(..));
        self.record(table, arranged, fills.schema.clone(), &mut report.params)?;
        let filled = FilledTable {
            has_bounds: lower.is_some(),
            outliers: outliers.map(|outliers| arranged.by_column(outliers.view())),
            ..FilledTable::new(fills, arranged, report)
        };
        Ok((filled, [Some(values), lower, upper]))
    }

    /// What the settings leave for the data to decide.
    pub(super) fn inference(&self, table: &Wide) -> Result<Inference<'_>> {
        let params = self.settled()?;
        let unbounded = CompletionParams {
            bounds: None,
            at_least: None,
            at_most: None,
            column_bounds: Default::default(),
            schema: None,
            ..params.clone()
        };
        let validates = unbounded == CompletionParams::default() && !self.denoise;
        // Settings by column that come without a schema were chosen with each column as one variable.
        let are_by_column = params.transforms.len() > 1
            || !params.slice_weights.is_empty()
            || !params.blend.is_empty();
        Ok(Inference {
            validates,
            recorded: self.params.schema.as_deref().filter(|_| !validates),
            is_real: self.is_real || are_by_column || (table.is_matrix && !validates),
            as_given: self.is_real,
            refits: self.denoise || params.robust,
            by_row: false,
            remembered: None,
            faults: &[],
            has_transform: params.transform == Some(Transform::Log),
        })
    }

    fn fill_variables(
        &self,
        arranged: &mut Arranged,
    ) -> Result<(Layers, Report<CompletionParams>)> {
        let (is_sparse, cells) = (arranged.mark_unwanted(), Vec::from_iter(arranged.cells()));
        let seen = &arranged.seen;
        if !is_sparse {
            let done = self.fit_observations::<f64>(seen)?;
            let pick = |tensor: ArrayViewD<f64>| {
                let tensor = tensor.to_slice().expect("it is in C order");
                cells.iter().map(|&cell| tensor[cell]).collect()
            };
            let layers = [
                Some(done.array()),
                done.lower(),
                done.upper(),
                done.outliers(),
            ];
            return Ok((layers.map(|layer| layer.map(pick)), done.report));
        }
        let (indexer, is_wanted) = (Indexer::new(seen.shape()), arranged.wanted_entries());
        let places = Vec::from_iter((0..cells.len()).filter(|&at| is_wanted[at] || self.denoise));
        let index = |(at, mode): (usize, usize)| indexer.index(cells[places[at]], mode);
        let indices = Array2::from_shape_fn((places.len(), seen.shape().len()), index);
        let predicted = self.predict(seen, indices.view())?;
        let spread = |values: ArrayView1<f64>| {
            let mut all = Vec::from_iter(arranged.matrix());
            places
                .iter()
                .zip(values)
                .for_each(|(&at, &value)| all[at] = value);
            all
        };
        let layers = [
            Some(predicted.values()),
            predicted.lower(),
            predicted.upper(),
            None,
        ];
        Ok((
            layers.map(|layer| layer.map(spread)),
            predicted.report().clone(),
        ))
    }

    /// A copy of this builder for the table's variables, and the bounds that were given for each column.
    pub(super) fn for_table(
        &self,
        table: &Wide,
        arranged: &Arranged,
    ) -> Result<(Self, Vec<[f64; 2]>)> {
        // The table has been screened already, column by column.
        let mut builder = self.clone().params(self.settled()?).real(true);
        let (params, mode) = (&mut builder.params, arranged.seen.column_mode());
        let mut bounds = vec![params.range(); arranged.schema().columns.len()];
        let mut bounded = Vec::new();
        for (name, ends) in std::mem::take(&mut params.column_bounds) {
            let (field, [low, high]) = (table.find(&name)?, ends);
            if ends.iter().flatten().any(|end| end.is_nan()) {
                return Err(disordered(&name, "NaN".into()));
            }
            bounds[field] = [
                low.unwrap_or(f64::NEG_INFINITY).max(bounds[field][0]),
                high.unwrap_or(f64::INFINITY).min(bounds[field][1]),
            ];
            bounded.push(field);
        }
        // Bounds for all columns do not hold for an indicator, a sine or an increment.
        if !arranged.is_all_plain() && params.range() != CompletionParams::default().range() {
            (params.bounds, params.at_least, params.at_most) = (None, None, None);
            bounded.extend((0..bounds.len()).filter(|&field| arranged.is_plain(field)));
        }
        for field in bounded {
            let ([low, high], name) = (bounds[field], table.name(field));
            if low > high {
                return Err(disordered(name, format!("{low},{high}")));
            } else if arranged.is_text(field) {
                return Err(Error::data(format!(
                    "the bounds of {name:?} need a column of numbers"
                )));
            } else if mode.is_some() && arranged.is_plain(field) {
                let ends = [low, high].map(|end| end.is_finite().then_some(end));
                params.column_bounds.insert(name.into(), ends);
            }
        }
        // Scaling would centre the columns, and components are uncentred unless that is asked for.
        let is_scaled = params.penalty.method().is_some() && !params.counts_components();
        if is_scaled && params.blend.is_empty() && !table.is_matrix {
            params.scale_by = params.scale_by.or(mode);
        }
        Ok((builder, bounds))
    }

    /// Puts the schema in the settings that were used, and the bounds as they were given.
    pub(super) fn record(
        &self,
        table: &Wide,
        arranged: &Arranged,
        schema: Schema,
        used: &mut CompletionParams,
    ) -> Result<()> {
        used.schema = Some(Box::new(schema));
        used.column_bounds.clear();
        for (name, ends) in &self.params.column_bounds {
            used.column_bounds
                .insert(table.name(table.find(name)?).into(), *ends);
        }
        if !arranged.is_all_plain() {
            let mut given = self.params.clone();
            given.split_open_bounds();
            (used.bounds, used.at_least, used.at_most) =
                (given.bounds, given.at_least, given.at_most);
        }
        Ok(())
    }
}
