//! A network whose two hidden layers serve all tasks (Baxter 1995; Caruana 1997), with a shrunken
//! intercept for each label.
//!
//! It is an ensemble whose members each leave out one fold. So every row has a prediction from a member
//! that never saw it, and those stop the training, fit the intercepts and give the validated error.

mod additive;
mod group;
mod inputs;
mod intercepts;
mod offsets;
mod responses;
mod smoother;
mod stacking;
#[cfg(test)]
mod tests;
mod trainer;

use ndarray::{Array2, Array3, Axis, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::inputs::Inputs;
use self::intercepts::{Intercepts, Refit};
use self::responses::{Link, Responses};
use self::stacking::Stacked;
pub(crate) use self::trainer::{Plan, Trained, Trainer};
use super::hierarchy::Forecast;
use crate::backend::cpu::Cpu;
use crate::data::{Loss, TaskIndex, Tasks};
use crate::error::Result;
use crate::model::network::{Encoded, Layers, flattened};
use crate::solver::Stopping;

/// The tolerance is on the share of the held-out deviance that the last few epochs gained. The schedule ends
/// before this cap.
pub(crate) const STOPPING: Stopping = Stopping::new(2e-3, 100_000);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Network {
    inputs: Inputs,
    link: Link,
    intercepts: Intercepts,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stacked: Vec<Stacked>,
    /// `[members, inputs, width]`, `[members, width, width]` and `[members, outputs, width]`.
    #[serde(skip)]
    pub layers: [Array3<f64>; 3],
}

impl Network {
    /// The mean and the variance over the members of each output, for these `rows`.
    fn outputs(&self, table: &Tasks, rows: &[usize]) -> Result<[Array2<f64>; 2]> {
        let encoded = Encoded::new(
            &Cpu::<f64>::new(),
            &self.inputs.layout(),
            self.inputs.encode(table, rows, true)?,
        );
        let (all, (members, outputs, width)) =
            (Vec::from_iter(0..rows.len()), self.layers[2].dim());
        let member = |member: usize| {
            let weights = flattened(&self.layers, member..member + 1);
            Layers::outputs(
                &Cpu::<f64>::new(),
                &encoded,
                [width, outputs],
                &weights,
                &[&all],
            )
        };
        let each = (0..members)
            .into_par_iter()
            .map(member)
            .collect::<Result<Vec<_>>>()?;
        let views = Vec::from_iter(each.iter().map(|outputs| outputs[0].view()));
        let stack = ndarray::stack(Axis(0), &views).expect("the shapes agree");
        let mut means = stack.sum_axis(Axis(0)) / members as f64;
        for part in &self.stacked {
            part.mix_all(&mut means, &part.additive.predict(table, rows)?);
        }
        Ok([means, stack.var_axis(Axis(0), 0.0)])
    }

    /// For each target, these `rows` by its one forecast, or under the multinomial loss by its `classes`.
    pub fn forecasts(
        &self,
        table: &Tasks,
        rows: &[usize],
        classes: &[usize],
    ) -> Result<Vec<Array2<Forecast>>> {
        let ([outputs, disagreement], codes) =
            (self.outputs(table, rows)?, self.intercepts.codes(table)?);
        let mut all = Array2::default(outputs.dim());
        for (at, &row) in rows.iter().enumerate() {
            let [sums, mut variances] = self.intercepts.added(outputs.row(at), &codes, row);
            // A number's held-out errors include the members' disagreement already.
            if self.link.loss.is_classifier() {
                variances += &disagreement.row(at);
            }
            self.link.forecast(
                [sums, variances],
                table.offset(row),
                &self.intercepts.dispersions,
                all.row_mut(at),
            );
        }
        let target = |(target, &count): (usize, &usize)| {
            let first = target * self.link.classes;
            all.slice(s![.., first..first + count]).to_owned()
        };
        Ok(classes.iter().enumerate().map(target).collect())
    }

    /// Learns intercepts for the table's new task labels. The layers, and the labels of the fit, stay as they are.
    pub fn adapt(&mut self, table: &Tasks, index: &TaskIndex) -> Result<()> {
        let rows = Vec::from_iter(0..table.rows());
        let responses = Responses::new(
            &self.link,
            table,
            &index.read_targets(table, self.link.loss)?,
        );
        let [outputs, _] = self.outputs(table, &rows)?;
        self.intercepts.enrol(table, index.columns.len())?;
        let codes = self.intercepts.codes(table)?;
        self.intercepts
            .refit(Refit::AddedLabels, &responses, &outputs, (&codes, &rows));
        Ok(())
    }

    /// The numeric features that the first layer weighs most, up to this `count`.
    pub fn strongest_numbers(&self, count: usize) -> Vec<&str> {
        let squares = self.layers[0].pow2().sum_axis(Axis(2)).sum_axis(Axis(0));
        let mut scores = Vec::from_iter(self.inputs.scores());
        scores.sort_by(|a, b| squares[b.1].total_cmp(&squares[a.1]));
        scores.iter().take(count).map(|score| score.0).collect()
    }

    /// The intercept of a task with these `labels`, on the scale of the target or of its link.
    pub fn intercept(&self, labels: &[u32], [target, class]: [usize; 2]) -> f64 {
        let output = target * self.link.classes + class;
        self.link.centres[output] + self.link.spreads[target] * self.intercepts.sum(labels, output)
    }

    /// Whether the parts agree, as those from a file may not. `classes` has each target's count of forecasts.
    pub fn is_consistent(&self, loss: Loss, classes: &[usize]) -> bool {
        let (members, outputs, width) = self.layers[2].dim();
        self.link.is_consistent(loss, classes)
            && outputs == self.link.centres.len()
            && members * width > 0
            && self.inputs.is_consistent()
            && self.layers[0].dim() == (members, self.inputs.count(), width)
            && self.layers[1].dim() == (members, width, width)
            && self
                .stacked
                .iter()
                .all(|part| part.output < outputs && part.additive.is_consistent())
            && self.intercepts.is_consistent(classes.len(), outputs)
    }
}
