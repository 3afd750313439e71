//! Some rows of a table as a design matrix with its targets: the numbers that a solver needs.

use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayView1};

use super::Weighting;
use super::resident::Resident;
use super::span;
use crate::backend::Segment;
use crate::data::{Loss, SparseEncoding};

/// Weights on the encoded features.
#[derive(Clone, Debug)]
pub(crate) struct Weights {
    /// A row for each task.
    pub specific: Array2<f64>,
    pub shared: Array1<f64>,
}

/// Each *output* is one task's prediction for one row. Outputs follow the segments.
pub(crate) struct Design {
    /// A row that several tasks share is held once.
    pub rows: Array2<f64>,
    /// Takes the place of `rows`, which then have no columns.
    pub sparse: Option<SparseEncoding>,
    pub segments: Vec<Segment>,
    /// `(target - centre) / spread`. A blank target is 0, with weight 0.
    pub targets: Vec<f64>,
    /// Each output's share of the objective.
    pub weights: Vec<f64>,
    /// A fixed part of each prediction, for losses that cannot take it off the targets.
    pub offsets: Option<Vec<f64>>,
    pub shape: Vec<usize>,
    /// The number of rows of each task that have a positive weight.
    pub counts: Vec<usize>,
    pub loss: Loss,
    /// The value of the last feature, if it is constant.
    pub constant: Option<f64>,
    pub centre: f64,
    pub spread: f64,
    /// Caches what every model on these rows can reuse on a backend.
    pub(super) resident: Resident,
    spanned: OnceLock<Option<Box<Spanned>>>,
}

impl Design {
    /// `outputs` holds the target and the row weight of each output.
    pub fn new(
        rows: Array2<f64>,
        segments: Vec<Segment>,
        outputs: Vec<(f64, f64)>,
        shape: Vec<usize>,
        (loss, weighting): (Loss, Weighting),
        constant: Option<f64>,
    ) -> Self {
        let (mut targets, mut weights): (Vec<f64>, Vec<f64>) = outputs
            .into_iter()
            .map(|(target, weight)| {
                if target.is_nan() {
                    (0.0, 0.0)
                } else {
                    (target, weight)
                }
            })
            .unzip();
        let (mut counts, mut rest) = (vec![0; shape.iter().product()], &mut weights[..]);
        for segment in &segments {
            let task_weights = rest
                .split_off_mut(..segment.len)
                .expect("the outputs follow the segments");
            let total: f64 = task_weights.iter().sum();
            counts[segment.task] = task_weights.iter().filter(|&&weight| weight > 0.0).count();
            if weighting == Weighting::Tasks && total > 0.0 {
                task_weights.iter_mut().for_each(|weight| *weight /= total);
            }
        }
        let total = match weighting {
            Weighting::Tasks => counts.iter().filter(|&&count| count > 0).count().max(1) as f64,
            Weighting::Rows => weights.iter().sum(),
        };
        weights.iter_mut().for_each(|weight| *weight /= total);

        let (mut centre, mut spread) = (0.0, 1.0);
        if loss == Loss::Squared {
            let mean = |of: &dyn Fn(f64) -> f64| {
                targets
                    .iter()
                    .zip(&weights)
                    .map(|(&target, weight)| weight * of(target))
                    .sum::<f64>()
            };
            centre = if constant.is_some() {
                mean(&|target| target)
            } else {
                0.0
            };
            spread = Some(mean(&|target| (target - centre).powi(2)).sqrt())
                .filter(|&spread| spread > 1e-12 * centre.abs())
                .unwrap_or(1.0);
            targets
                .iter_mut()
                .zip(&weights)
                .for_each(|(target, &weight)| {
                    *target = if weight > 0.0 {
                        (*target - centre) / spread
                    } else {
                        0.0
                    }
                });
        }
        Self {
            rows,
            sparse: None,
            segments,
            targets,
            weights,
            offsets: None,
            shape,
            counts,
            loss,
            constant,
            centre,
            spread,
            resident: Resident::default(),
            spanned: OnceLock::new(),
        }
    }

    /// Sets the log exposures of counts as offsets, and moves the log mean rate into `centre`.
    pub(super) fn expose(&mut self, mut offsets: Vec<f64>) {
        if self.constant.is_some() {
            let exposure: f64 = offsets
                .iter()
                .zip(&self.weights)
                .map(|(offset, weight)| weight * offset.exp())
                .sum();
            self.centre = (self.mean_count() / exposure).ln();
            offsets.iter_mut().for_each(|offset| *offset += self.centre);
        }
        self.offsets = Some(offsets);
    }

    /// The weighted mean target, with a floor of half a count over all the outputs.
    pub(super) fn mean_count(&self) -> f64 {
        let total: f64 = self
            .targets
            .iter()
            .zip(&self.weights)
            .map(|(count, weight)| weight * count)
            .sum();
        (total / self.weights.iter().sum::<f64>()).max(0.5 / self.targets.len() as f64)
    }

    /// A copy of the design with other features.
    pub(super) fn with_rows(&self, rows: Array2<f64>) -> Self {
        Self {
            rows,
            sparse: None,
            segments: self.segments.clone(),
            targets: self.targets.clone(),
            weights: self.weights.clone(),
            offsets: self.offsets.clone(),
            shape: self.shape.clone(),
            counts: self.counts.clone(),
            resident: Resident::default(),
            spanned: OnceLock::new(),
            ..*self
        }
    }

    /// The design on a basis of its rows. It is `None` unless features outnumber rows.
    pub(super) fn spanned(&self) -> Option<&Spanned> {
        let project = || {
            let basis = span::basis(&self.rows, usize::from(self.constant.is_some()))?;
            let design = self.with_rows(self.rows.dot(&basis.t()));
            Some(Box::new(Spanned { design, basis }))
        };
        self.spanned.get_or_init(project).as_deref()
    }

    pub fn tasks(&self) -> usize {
        self.counts.len()
    }

    /// The weights as a tensor: the tasks' shape, then the features.
    pub fn tensor_shape(&self) -> Vec<usize> {
        [&self.shape[..], &[self.width()]].concat()
    }

    /// The `T` of the objective.
    pub fn tasks_with_rows(&self) -> f64 {
        self.counts.iter().filter(|&&count| count > 0).count() as f64
    }

    pub fn width(&self) -> usize {
        self.sparse
            .as_ref()
            .map_or(self.rows.ncols(), |sparse| sparse.common.len())
    }

    /// The task and the features of each output.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, ArrayView1<'_, f64>)> {
        self.segments.iter().flat_map(move |segment| {
            (segment.row..segment.row + segment.len)
                .map(move |row| (segment.task, self.rows.row(row)))
        })
    }

    /// Each output's prediction, in the solver's units.
    fn predictions(&self, weights: &Weights) -> Vec<f64> {
        let total = &weights.specific + &weights.shared;
        let mut predictions: Vec<f64> = match self.shares_rows() {
            true => total.dot(&self.rows.t()).iter().copied().collect(),
            false => self
                .outputs()
                .map(|(task, row)| row.dot(&total.row(task)))
                .collect(),
        };
        predictions
            .iter_mut()
            .zip(self.offsets.iter().flatten())
            .for_each(|(prediction, offset)| *prediction += offset);
        predictions
    }

    /// Whether every task has all the rows, so that one matrix product serves them all.
    fn shares_rows(&self) -> bool {
        self.targets.len() == self.tasks() * self.rows.nrows()
    }

    pub(super) fn mean_loss(&self, weights: &Weights) -> f64 {
        let outputs = self
            .predictions(weights)
            .into_iter()
            .zip(&self.targets)
            .zip(&self.weights);
        outputs
            .map(|((prediction, &target), weight)| {
                weight * self.loss.value_and_slope(target, prediction).0
            })
            .sum()
    }

    /// The loss's derivative at each output's prediction.
    pub(super) fn slopes(&self, weights: &Weights) -> Vec<f64> {
        let outputs = self.predictions(weights).into_iter().zip(&self.targets);
        outputs
            .map(|(prediction, &target)| self.loss.value_and_slope(target, prediction).1)
            .collect()
    }

    /// `sum over a task's outputs of weight * slope * x`, for each task.
    pub(super) fn gradient(&self, slopes: &[f64]) -> Array2<f64> {
        if self.shares_rows() {
            let rows = self.rows.nrows();
            let weighted = Array2::from_shape_fn((self.tasks(), rows), |(task, row)| {
                self.weights[task * rows + row] * slopes[task * rows + row]
            });
            return weighted.dot(&self.rows);
        }
        let mut gradient = Array2::zeros((self.tasks(), self.width()));
        for ((task, row), (slope, weight)) in self.outputs().zip(slopes.iter().zip(&self.weights)) {
            gradient.row_mut(task).scaled_add(weight * slope, &row);
        }
        gradient
    }

    pub(super) fn weights_from(&self, specific: Vec<f64>, shared: Vec<f64>) -> Weights {
        Weights {
            specific: Array2::from_shape_vec((self.tasks(), self.width()), specific)
                .expect("the shape is the array's"),
            shared: Array1::from(shared),
        }
    }

    /// The inverse of [`Self::restore`].
    pub(super) fn standardise(&self, weights: &Weights) -> Weights {
        let mut shared = weights.shared.clone();
        shared[self.width() - 1] -= self.constant.map_or(0.0, |constant| self.centre / constant);
        Weights {
            specific: &weights.specific / self.spread,
            shared: shared / self.spread,
        }
    }

    /// Converts weights from the solver's units to the target's.
    pub(super) fn restore(&self, Weights { specific, shared }: Weights) -> Weights {
        let mut shared = shared * self.spread;
        if let Some(constant) = self.constant {
            shared[self.width() - 1] += self.centre / constant;
        }
        Weights {
            specific: specific * self.spread,
            shared,
        }
    }
}

/// A design on a basis of its rows.
pub(super) struct Spanned {
    pub design: Design,
    pub basis: Array2<f64>,
}

impl Spanned {
    pub fn inward(&self, specific: &Array2<f64>) -> Array2<f64> {
        specific.dot(&self.basis.t())
    }

    pub fn outward(&self, Weights { specific, shared }: Weights) -> Weights {
        Weights {
            specific: specific.dot(&self.basis),
            shared: shared.dot(&self.basis),
        }
    }
}
