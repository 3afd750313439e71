//! What a penalised model costs, in the multiplications of a dense product. `auto` budgets by it.

use super::{IndexedTable, PenalisedMethod, TaskRecipe};
use crate::backend::{Workload, spectral_dispatches};
use crate::data::Loss;

/// The costs of a method on one fold.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub set_up: f64,
    /// The cost of a trial, apart from its iterations.
    pub trial: f64,
    pub iteration: f64,
    pub search: f64,
    /// The workload of one fit, with its set-up.
    pub workload: Workload,
}

/// The iterations that a trial needs for a loss other than the squared one.
const LOSS_ITERATIONS: f64 = 15.0;
/// The steps of conjugate gradients in a Newton step on sparse features.
const SPARSE_STEPS: f64 = 10.0;
/// Most of these dispatches decompose the tasks' rows.
const SET_UP_DISPATCHES: f64 = 150.0;

impl IndexedTable<'_> {
    /// The number of encoded features, with the intercept.
    pub fn width(&self) -> usize {
        let indicated = self
            .table
            .categories
            .iter()
            .chain(&self.table.tasks[self.task_index.columns.len()..]);
        self.table.features.ncols() + indicated.map(|column| column.levels.len()).sum::<usize>() + 1
    }

    /// The work of evaluating the kernel, if there is one, and of decomposing its matrix on the landmarks.
    pub fn kernel_workload(&self, recipe: &TaskRecipe, landmarks: usize) -> Workload {
        if recipe.params.kernel.is_none() {
            return Workload::default();
        }
        let (rows, width) = (self.table.rows() as f64, self.width() as f64);
        let order = rows.min(landmarks as f64);
        let decomposing = Workload::iterating(5.0, 2.0 * order.powi(3), spectral_dispatches(order));
        decomposing.and(Workload::direct(
            rows * order * (width + order),
            rows * (width + order),
        ))
    }

    /// An iteration is a Newton step, and a search is one path.
    fn sparse_cost(&self) -> Cost {
        let (rows, targets) = (self.table.rows() as f64, self.targets.ncols() as f64);
        let entries = self.table.features.len() as f64
            + rows * (self.table.categories.len() + self.table.tasks.len() + 1) as f64;
        let weights = (self.task_index.members.len() * self.width()) as f64;
        let step = entries * (30.0 + 3.0 * targets) + 60.0 * weights + 100.0 * rows * targets;
        let (iteration, trial) = (
            SPARSE_STEPS * step + 600.0 * rows * targets,
            step + 200.0 * weights,
        );
        Cost {
            set_up: 600.0 * entries + 20.0 * entries * targets,
            trial,
            iteration,
            search: 12.0 * (trial + 3.0 * iteration),
            workload: Workload::iterating(5.0, iteration, 25.0 * SPARSE_STEPS)
                .transferring(4.0 * entries + 3.0 * weights),
        }
    }

    pub fn cost(&self, method: &dyn PenalisedMethod, recipe: &TaskRecipe) -> Cost {
        if self.table.features.is_sparse() {
            return self.sparse_cost();
        }
        let (size, params) = (method.search_size(), &recipe.params);
        let (rows, targets) = (self.table.rows() as f64, self.targets.ncols() as f64);
        let (tasks, whole) = (self.task_index.members.len() as f64, self.width() as f64);
        // A method that decomposes nothing works on the span of the rows, or screens its features.
        let width = if method.ignores_rotation() || size.unfoldings == 0.0 {
            whole.min(rows)
        } else {
            whole
        };
        let mut counts = vec![0.0; self.task_index.members.len()];
        self.tasks
            .column(0)
            .iter()
            .for_each(|&task| counts[task as usize] += 1.0);
        let independent: f64 = counts.iter().map(|&count| width.min(count)).sum();
        let decomposing: f64 = counts
            .iter()
            .map(|&count| 12.0 * (count + width) * width.min(count).powi(2) + 2e4 * count.min(1.0))
            .sum();
        let rotating = if method.ignores_rotation() && width < whole {
            width * width * (3.0 * whole + 10.0 * width)
        } else {
            0.0
        };

        let mut step = width * (20.0 * independent * targets + 40.0 * tasks) + 300.0 * tasks + 1e5;
        let shared = match recipe.method().shares_all(params) {
            true => width * width * (0.6 * independent + 1.5 * width),
            false => 0.0,
        };
        let trial = 2.0 * step + shared + 10.0 * whole * (rows * targets / 5.0 + tasks);
        let mut iterations = size.iterations;
        if params.loss != Loss::Squared {
            step += rows * targets * (10.0 * width + 1000.0);
            iterations += LOSS_ITERATIONS;
        }
        let short = tasks.min(width);
        let iteration = step
            + 0.1 * shared
            + size.unfoldings * short * (2.0 * tasks * width + 40.0 * short * short);
        let set_up = 100.0 * rows * whole + decomposing + rotating;
        let dispatches = method.dispatches()
            + size.unfoldings.min(1.0) * spectral_dispatches(short)
            + 8.0 * size.unfoldings;
        let workload = Workload::iterating(1.0, decomposing + rotating + trial, SET_UP_DISPATCHES)
            .transferring(rows * (whole + targets))
            .and(Workload::iterating(iterations, iteration, dispatches));
        Cost {
            workload,
            set_up,
            trial,
            iteration,
            search: size.trials * (trial + iterations * iteration),
        }
    }
}
