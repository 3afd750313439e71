//! A shrunken intercept for each label of some columns, fitted to what the layers leave.
//!
//! A label's intercept is drawn from a Gaussian. Each round takes a Newton step on one column at a time, and
//! learns its variance by MacKay's update: the sum of squared intercepts, over their degrees of freedom.

use ndarray::{Array1, Array2, ArrayView1};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::inputs::MOST_LABELS;
use super::responses::Responses;
use crate::backend::network::deviance;
use crate::data::{Loss, Tasks};
use crate::error::Result;
use crate::model::multitask::Fold;

/// Variances start at the first, and are held above the second. A standardised target's is 1.
pub(super) const FIRST_VARIANCE: f64 = 0.1;
const LEAST_VARIANCE: f64 = 1e-8;

/// For each column, each row's label among the known ones.
pub(super) type Codes = Vec<Vec<Option<u32>>>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refit {
    /// The intercepts, their variances and the noise's.
    Everything,
    Intercepts,
    /// Only the labels added since the fit, which keep what their earlier rows said.
    AddedLabels,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Term {
    pub name: String,
    pub labels: Vec<String>,
    /// The labels of the fit. Those after them were added.
    trained: usize,
    /// These two are labels by outputs. A precision is the sum of the curvatures of a label's rows.
    effects: Vec<f64>,
    precisions: Vec<f64>,
    /// For each output: the variance of an intercept, and that of a label which is no input of the layers.
    variances: Vec<f64>,
    new_variances: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Intercepts {
    /// The task columns come first.
    pub terms: Vec<Term>,
    /// For each target: the noise's variance, or for counts its multiple of the mean, or else 1.
    pub dispersions: Vec<f64>,
}

/// Intercepts, and for each held-out row what [`Intercepts::added`] gives without its fold.
pub(super) struct CrossFitted {
    pub intercepts: Intercepts,
    pub sums: Array2<f64>,
    pub variances: Array2<f64>,
}

impl CrossFitted {
    /// Keeps its own intercepts and sums.
    pub fn take_variances(&mut self, other: Self) {
        let earlier = std::mem::replace(&mut self.intercepts, other.intercepts);
        for (term, earlier) in self.intercepts.terms.iter_mut().zip(earlier.terms) {
            term.effects = earlier.effects;
        }
        self.variances = other.variances;
    }
}

impl Term {
    fn prior(&self, label: Option<usize>, output: usize) -> f64 {
        match label {
            Some(label) if label < self.trained => self.variances[output],
            _ => self.new_variances[output],
        }
    }
}

impl Intercepts {
    /// Zeros, for the tasks, the dates, and the categories that have too many labels to be inputs.
    pub fn new(table: &Tasks, targets: usize, outputs: usize) -> Self {
        let wide = table
            .categories
            .iter()
            .filter(|column| column.levels.len() > MOST_LABELS);
        let terms = table
            .tasks
            .iter()
            .chain(wide)
            .chain(&table.groupings)
            .map(|column| Term {
                name: column.name.clone(),
                labels: column.levels.clone(),
                trained: column.levels.len(),
                effects: vec![0.0; column.levels.len() * outputs],
                precisions: vec![0.0; column.levels.len() * outputs],
                variances: vec![FIRST_VARIANCE; outputs],
                new_variances: vec![FIRST_VARIANCE; outputs],
            });
        Self {
            terms: terms.collect(),
            dispersions: vec![1.0; targets],
        }
    }

    pub fn codes(&self, table: &Tasks) -> Result<Codes> {
        let codes = |term: &Term| {
            let place_of = table.labelled(&term.name)?.places_in(&term.labels);
            Ok((0..table.rows())
                .map(|row| Some(place_of(row)? as u32))
                .collect())
        };
        self.terms.iter().map(codes).collect()
    }

    /// Adds the table's new labels to the first `tasks` columns.
    pub fn enrol(&mut self, table: &Tasks, tasks: usize) -> Result<()> {
        for term in self.terms.iter_mut().take(tasks) {
            table.labelled(&term.name)?.extend(&mut term.labels);
            term.effects
                .resize(term.labels.len() * term.variances.len(), 0.0);
            term.precisions.resize(term.effects.len(), 0.0);
        }
        Ok(())
    }

    /// Fits the `seen` rows, given held-out `outputs` of the layers. Where those `as_new`, which know no task,
    /// leave greater variances, new labels get them.
    pub fn cross_fit(
        &self,
        responses: &Responses,
        (outputs, as_new): (&Array2<f64>, Option<&Array2<f64>>),
        codes: &Codes,
        (folds, seen): (&[Fold], &[usize]),
    ) -> CrossFitted {
        let refitted = |start: &Self, refit, outputs, rows| {
            let mut intercepts = start.clone();
            intercepts.refit(refit, responses, outputs, (codes, rows));
            intercepts
        };
        let whole = |outputs| refitted(self, Refit::Everything, outputs, seen);
        let (mut intercepts, unknowing) = rayon::join(|| whole(outputs), || as_new.map(whole));
        for (term, other) in intercepts
            .terms
            .iter_mut()
            .zip(unknowing.iter().flat_map(|fit| &fit.terms))
        {
            term.new_variances
                .iter_mut()
                .zip(&other.variances)
                .for_each(|(new, other)| *new = new.max(*other));
        }
        let without = Vec::from_par_iter(
            folds
                .par_iter()
                .map(|fold| refitted(&intercepts, Refit::Intercepts, outputs, &fold.kept)),
        );
        let [mut sums, mut variances] = [(); 2].map(|()| Array2::zeros(outputs.dim()));
        for (fold, intercepts) in folds.iter().zip(without) {
            for &row in &fold.held_out {
                let [sum, variance] = intercepts.added(outputs.row(row), codes, row);
                sums.row_mut(row).assign(&sum);
                variances.row_mut(row).assign(&variance);
            }
        }
        CrossFitted {
            intercepts,
            sums,
            variances,
        }
    }

    /// Multiplies the intercepts of one output.
    pub fn scale(&mut self, output: usize, factor: f64) {
        for term in &mut self.terms {
            let effects = term.effects.iter_mut().skip(output);
            effects
                .step_by(term.variances.len())
                .for_each(|effect| *effect *= factor);
        }
    }

    /// The sum of the intercepts of these `labels` of the leading columns.
    pub fn sum(&self, labels: &[u32], output: usize) -> f64 {
        let effect = |(term, &label): (&Term, &u32)| {
            term.effects
                .get(label as usize * term.variances.len() + output)
                .copied()
        };
        self.terms.iter().zip(labels).filter_map(effect).sum()
    }

    /// A row's `outputs` plus its intercepts, and the posterior variances of those.
    pub fn added(&self, outputs: ArrayView1<f64>, codes: &Codes, row: usize) -> [Array1<f64>; 2] {
        let (mut sums, mut variances, count) = (
            outputs.to_owned(),
            Array1::zeros(outputs.len()),
            outputs.len(),
        );
        for (term, codes) in self.terms.iter().zip(codes) {
            let label = codes[row].map(|label| label as usize);
            for output in 0..count {
                let [effect, precision] = label.map_or([0.0; 2], |label| {
                    [&term.effects, &term.precisions].map(|all| all[label * count + output])
                });
                let dispersion = self.dispersions[output * self.dispersions.len() / count];
                sums[output] += effect;
                variances[output] +=
                    1.0 / (precision / dispersion + 1.0 / term.prior(label, output));
            }
        }
        [sums, variances]
    }

    /// Fits the `rows`, given the layers' `outputs` for each row of the table.
    pub fn refit(
        &mut self,
        refit: Refit,
        responses: &Responses,
        outputs: &Array2<f64>,
        (codes, rows): (&Codes, &[usize]),
    ) {
        let (link, count) = (responses.link, outputs.ncols());
        if refit == Refit::Intercepts {
            self.terms
                .iter_mut()
                .for_each(|term| term.effects.fill(0.0));
        }
        let mut scores = Vec::with_capacity(rows.len() * count);
        for &row in rows {
            scores
                .extend(&self.added(outputs.row(row), codes, row)[0] + &responses.offsets.row(row));
        }
        // Gives each output of a row, with its weight, slope and curvature.
        let derivatives = |row: usize, scores: &[f64], each: &mut dyn FnMut(usize, [f64; 3])| {
            let values = responses
                .values
                .row(row)
                .to_slice()
                .expect("it is in C order");
            for (target, &weight) in responses
                .weights
                .row(row)
                .iter()
                .enumerate()
                .filter(|entry| *entry.1 > 0.0)
            {
                let outputs = target * link.classes..(target + 1) * link.classes;
                deviance(
                    link.loss,
                    &scores[outputs.clone()],
                    &values[outputs.clone()],
                    |class, slope, curvature| {
                        each(outputs.start + class, [weight, slope, curvature]);
                    },
                );
            }
        };
        let earlier = (refit == Refit::AddedLabels).then(|| self.terms.clone());
        // The classes of a softmax move together, so each takes half a step.
        let pace = if link.classes > 1 { 0.5 } else { 1.0 };
        let rounds = match (self.terms.len(), refit) {
            (0, _) => 1,
            (_, Refit::Intercepts) => 8,
            _ => 24,
        };
        for _ in 0..rounds {
            let mut freedoms = vec![0.0; count];
            for (number, (term, codes)) in self.terms.iter_mut().zip(codes).enumerate() {
                let mut sums = vec![[0.0; 2]; term.effects.len()];
                for (&row, scores) in rows.iter().zip(scores.chunks(count)) {
                    let Some(label) = codes[row] else { continue };
                    derivatives(row, scores, &mut |output, [weight, slope, curvature]| {
                        let sums = &mut sums[label as usize * count + output];
                        *sums = [sums[0] + weight * slope, sums[1] + weight * curvature];
                    });
                }
                let (mut steps, mut moments) = (vec![0.0; sums.len()], vec![[0.0; 2]; count]);
                let first = if earlier.is_some() {
                    term.trained * count
                } else {
                    0
                };
                for (at, &[slope, curvature]) in sums.iter().enumerate().skip(first) {
                    let output = at % count;
                    let ridge = self.dispersions[output / link.classes]
                        / term.prior(Some(at / count), output);
                    let [centre, known] = earlier.as_ref().map_or([0.0; 2], |terms| {
                        [terms[number].effects[at], terms[number].precisions[at]]
                    });
                    term.precisions[at] = curvature + known;
                    steps[at] = -pace * (slope + (ridge + known) * (term.effects[at] - centre))
                        / (term.precisions[at] + ridge);
                    term.effects[at] += steps[at];
                    moments[output][0] += term.effects[at].powi(2);
                    moments[output][1] += curvature / (curvature + ridge);
                }
                for (&row, scores) in rows.iter().zip(scores.chunks_mut(count)) {
                    let steps =
                        codes[row].map_or(&[][..], |label| &steps[label as usize * count..]);
                    scores
                        .iter_mut()
                        .zip(steps)
                        .for_each(|(score, step)| *score += step);
                }
                for (output, [square, freedom]) in moments
                    .into_iter()
                    .enumerate()
                    .filter(|_| refit == Refit::Everything)
                {
                    term.variances[output] = (square / freedom).max(LEAST_VARIANCE);
                    term.new_variances[output] = term.variances[output];
                    freedoms[output] += freedom;
                }
            }
            if refit == Refit::Everything && !link.loss.is_classifier() {
                let mut sums = vec![[0.0; 2]; count];
                for (&row, scores) in rows.iter().zip(scores.chunks(count)) {
                    derivatives(row, scores, &mut |target, [weight, slope, curvature]| {
                        sums[target] = [
                            sums[target][0] + weight * slope * slope / curvature.max(1e-300),
                            sums[target][1] + 1.0,
                        ];
                    });
                }
                let least = if link.loss == Loss::Poisson {
                    1.0
                } else {
                    LEAST_VARIANCE
                };
                for ((dispersion, [square, rows]), freedom) in
                    self.dispersions.iter_mut().zip(sums).zip(freedoms)
                {
                    *dispersion = (square / f64::max(rows - freedom, 0.1 * rows)).max(least);
                }
            }
        }
    }

    pub fn is_consistent(&self, targets: usize, outputs: usize) -> bool {
        let is_sound = |term: &Term| {
            [term.effects.len(), term.precisions.len()] == [term.labels.len() * outputs; 2]
                && [term.variances.len(), term.new_variances.len()] == [outputs; 2]
        };
        self.dispersions.len() == targets && self.terms.iter().all(is_sound)
    }
}
