//! Putting a saved completion to work: labels that it has not seen, and each label's best cells.

use std::collections::HashMap;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::{Control, CpModel, Factored};
use crate::backend::{Engine, Precision, Purpose, Workload, on_engine};
use crate::data::{Indexer, Standardiser};
use crate::error::{Error, Result};
use crate::model::cp::Ranking;
use crate::solver::Stage;
use crate::table::{Column, Side, places};
use crate::text::strings::{folded, quoted};

/// Lists over more cells than this would take hours.
const MOST_RANKED: f64 = 1e13;

/// The indices of a column's labels, in a model that has gained those that it lacked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Enrolled {
    /// One for each row.
    pub indices: Vec<usize>,
    /// It says how many labels were new, if any were.
    pub warning: Option<String>,
}

/// The best cells of some labels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Top {
    /// A row of indices for each cell: label by label, and the best first.
    pub indices: Array2<usize>,
    /// Each cell's place in its list, from 1.
    pub ranks: Vec<usize>,
    /// Each cell's prediction.
    pub values: Array1<f64>,
}

/// Adds a column's new labels to a mode, and to its scales. `prior` says what they get.
fn enrol(
    (modes, standardiser): (&mut [(String, Vec<String>)], &mut Standardiser),
    (mode, column): (usize, &Column),
    prior: &str,
) -> Result<Enrolled> {
    let size = standardiser.shape.get(mode);
    let Some((name, known)) = modes
        .get_mut(mode)
        .filter(|labels| Some(&labels.1.len()) == size)
    else {
        return Err(Error::argument("mode", mode, "one that has labels"));
    };
    let mut labels = known.clone();
    let indices = column.enrol(&mut labels)?;
    let warning = labels.get(known.len()).map(|first| {
        format!(
            "labels of {} that are new to the model: {}, such as {}; they get {prior}",
            quoted(name),
            labels.len() - known.len(),
            quoted(first)
        )
    });
    if warning.is_some() {
        standardiser.grow(mode, labels.len())?;
        *known = labels;
    }
    Ok(Enrolled { indices, warning })
}

impl Factored {
    /// As [`CpModel::enrol`]. A new label has loadings of 0, and so gets the offset.
    ///
    /// # Errors
    /// As for that.
    pub fn enrol(&mut self, mode: usize, labels: &Column) -> Result<Enrolled> {
        let enrolled = enrol(
            (&mut self.labels, &mut self.standardiser),
            (mode, labels),
            "the offset alone",
        )?;
        let factor = &mut self.model.factors[mode];
        let more = Array2::zeros((
            self.standardiser.shape[mode] - factor.nrows(),
            factor.ncols(),
        ));
        factor
            .append(Axis(0), more.view())
            .expect("the widths agree");
        Ok(enrolled)
    }
}

impl CpModel {
    /// The side features of some indices of a mode.
    pub(super) fn side_features(&self, mode: usize, indices: &[usize]) -> Array2<f64> {
        let label = |&index: &usize| {
            let labels = self.labels.get(mode).and_then(|labels| labels.1.get(index));
            labels.map_or_else(|| index.to_string(), Clone::clone)
        };
        let (labels, mut all) = (
            Vec::from_iter(indices.iter().map(label)),
            Array2::zeros((indices.len(), 0)),
        );
        for side in &self.sides[mode] {
            let features = side.at(places(&labels, &side.labels).into_iter());
            all.append(Axis(1), features.view())
                .expect("the rows agree");
        }
        all
    }

    fn expect(&mut self, mode: usize, indices: &[usize]) {
        let side = self.side_features(mode, indices);
        self.fit_mut().expect(mode, indices, &side);
    }

    /// Finds a column's `labels` in a mode. One that the model lacks is added, with the loadings that its side
    /// features give, or else an average label's. No other prediction changes.
    ///
    /// # Errors
    /// If a label is blank, or the mode has no labels.
    pub fn enrol(&mut self, mode: usize, labels: &Column) -> Result<Enrolled> {
        let prior = match self.sides.get(mode).is_some_and(|sides| !sides.is_empty()) {
            true => {
                "what their side features predict, or without those an average label's loadings"
            }
            false => "an average label's loadings",
        };
        let enrolled = enrol(
            (&mut self.labels, &mut self.standardiser),
            (mode, labels),
            prior,
        )?;
        if enrolled.warning.is_some() {
            let new = self.fit().model.factors[mode].nrows()..self.shape()[mode];
            self.expect(mode, &Vec::from_iter(new));
        }
        Ok(enrolled)
    }

    /// Learns the side features of more labels of a mode, for when they are [enrolled](Self::enrol). Labels that
    /// have observations keep their predictions. Returns warnings about the table's cells, such as an unknown category.
    ///
    /// # Errors
    /// Unless the table has the columns of one that the model follows.
    pub fn add_side(&mut self, mode: usize, side: &Side) -> Result<Vec<String>> {
        let tables = self.sides.get_mut(mode).into_iter().flatten();
        let extended = tables
            .map(|known| side.extend(known, true))
            .collect::<Result<Vec<_>>>()?;
        if extended.iter().all(Option::is_none) {
            return Err(Error::data(match extended.is_empty() {
                true => "the model follows no side features of that column",
                false => "the side features lack a column that the model follows",
            }));
        }
        let is_observed = &self.fit().priors[mode].is_observed;
        self.expect(
            mode,
            &Vec::from_iter((0..is_observed.len()).filter(|&index| !is_observed[index])),
        );
        Ok(extended.into_iter().flatten().flatten().collect())
    }

    /// Learns the side features of labels that have none yet from the columns beside them, if the model follows such
    /// columns. `cells_of` finds one by name. The column of values is never one. Returns warnings about those cells,
    /// and one if only some of a side table's columns are there, since those are then not used.
    ///
    /// # Errors
    /// If a label has two rows that disagree.
    pub fn add_side_among<C: IntoIterator<Item: AsRef<str>>>(
        &mut self,
        mode: usize,
        labels: &Column,
        cells_of: impl Fn(&str) -> Option<C>,
    ) -> Result<Vec<String>> {
        let is_known = |known: &(String, Vec<String>)| labels.indices_in(&known.1).is_ok();
        if self.sides.get(mode).is_none_or(Vec::is_empty)
            || self.labels.get(mode).is_none_or(is_known)
        {
            return Ok(Vec::new());
        }
        let (value, mut warnings) = (self.value_name.as_deref().map(folded), Vec::new());
        for known in &mut self.sides[mode] {
            let (mut columns, mut absent) = (Vec::new(), None);
            for name in known.columns() {
                match cells_of(name).filter(|_| Some(folded(name)) != value) {
                    Some(cells) => columns.push((name, cells)),
                    None => absent = absent.or(Some(name)),
                }
            }
            match (columns.first(), absent) {
                (None, _) => {}
                (Some((present, _)), Some(absent)) => {
                    warnings.push(format!(
                        "the column {} does not describe the new labels, since the model needs {} with it",
                        quoted(present),
                        quoted(absent)
                    ));
                }
                (Some(_), None) => {
                    let side = Side::new(labels, columns)?;
                    warnings.extend(side.extend(known, false)?.into_iter().flatten());
                }
            }
        }
        Ok(warnings)
    }

    /// For each of the `wanted` indices of a mode, its `count` greatest cells that are not rows of `listed`. They are
    /// in the order that they have before any bounds clip them, and an earlier cell wins a tie.
    ///
    /// # Errors
    /// If an index is outside the shape, there are over 10^13 cells to rank, the model has a period, or the job is interrupted.
    pub fn top(
        &self,
        control: &Control,
        (mode, wanted): (usize, &[usize]),
        listed: ArrayView2<usize>,
        count: usize,
    ) -> Result<Top> {
        let (job, mut shape) = (control.job(Precision::F32)?, self.shape().to_vec());
        let indexer = Indexer::new(&shape);
        indexer.cells(listed)?;
        if shape
            .get(mode)
            .is_none_or(|size| wanted.iter().any(|index| index >= size))
        {
            return Err(Error::argument(
                "per",
                mode,
                "a mode that has each index asked for",
            ));
        }
        if !self.standardiser.orders_alike(mode) {
            return Err(Error::data(
                "a model has no top lists if it has a period, or scales that reorder its cells",
            ));
        }
        shape[mode] = 1;
        let (items, total) = (Indexer::new(&shape), shape.iter().product::<usize>());
        let (cells, count) = (wanted.len() as f64 * total as f64, count.min(total));
        if count == 0 || cells > MOST_RANKED {
            return Err(Error::argument(
                "top",
                count,
                format!("1 or more, among at most {MOST_RANKED:e} cells"),
            ));
        }
        let what = || format!("{} lists of {count} cells", wanted.len());
        crate::memory::admit_bytes(what, (wanted.len() * count * 8 * (shape.len() + 6)) as f64)?;
        let (mut place_of, mut users) = (HashMap::new(), Vec::new());
        for &index in wanted {
            place_of.entry(index).or_insert_with(|| {
                users.push((index, Vec::new()));
                users.len() - 1
            });
        }
        for cell in listed.rows() {
            if let Some(&place) = place_of.get(&cell[mode]) {
                let others = cell
                    .iter()
                    .zip(&items.strides)
                    .enumerate()
                    .filter(|other| other.0 != mode);
                users[place]
                    .1
                    .push(others.map(|(_, (index, stride))| index * stride).sum());
            }
        }
        users.iter_mut().for_each(|user| user.1.sort_unstable());
        let first_cell = |item: usize| {
            items
                .indices(item)
                .zip(&indexer.strides)
                .map(|(index, stride)| index * stride)
                .sum()
        };
        let ranking = Ranking {
            model: &self.fit().model,
            mode,
            users: &users,
            count,
            gain_and_shift: &|item| self.standardiser.gain_and_shift(&indexer, first_cell(item)),
        };
        let rank = |engine: &Engine| {
            on_engine!(engine, |backend| ranking
                .lists(backend, &|| job.watch.poll(Stage::Fitting)))
        };
        let workload = Workload::direct(cells * self.fit().rank as f64, cells / 8.0);
        let (mut indices, mut ranks) = (Vec::new(), Vec::new());
        for (list, &(user, _)) in job
            .placer
            .run(Purpose::Result, workload, rank)?
            .0
            .iter()
            .zip(&users)
        {
            ranks.extend(1..=list.len());
            for &item in list {
                indices.extend(
                    items
                        .indices(item)
                        .enumerate()
                        .map(|(other, index)| if other == mode { user } else { index }),
                );
            }
        }
        let indices = Array2::from_shape_vec((ranks.len(), shape.len()), indices)
            .expect("the shape is the array's");
        Ok(Top {
            values: self.predict(indices.view())?,
            indices,
            ranks,
        })
    }
}
