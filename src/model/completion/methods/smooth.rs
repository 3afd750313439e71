//! `smooth`: `1/2 (|L W|^2 + tension <W, L W>)`, where `L` is the Laplacian along the ordered modes,
//! each weighted by its stiffness, and the sums count each cell by its volume. These are splines in
//! tension: Smith and Wessel 1990.
//!
//! Conjugate gradients correct a linear interpolation. An exact fit has only the missing cells for
//! unknowns, so its iterations cost as much as the gaps do.

use crate::backend::{Backend, Engine, Entrywise, Sparse, on_engine};
use crate::data::{Floats, Observations, Sealed};
use crate::error::{Error, Result, require_non_negative};
use crate::model::completion::check::check_mode_weights;
use crate::model::completion::laplacian::Laplacian;
use crate::model::completion::method::upwards_from_exact;
use crate::model::completion::units::Sensitivity;
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost,
    Estimate, Extent, Look, TensorSurvey, Units, admit_dense,
};
use crate::model::{Climb, Ladder, Parameter, Scale, Walk};
use crate::solver::{Limits, LinearSystem, Operator, Run, STEPS_AN_ITERATION, Stopping};

const TENSIONS: [f64; 4] = [30.0, 1.0, 0.1, 0.01];
const FIRST_TENSION: usize = 1;
/// Noise makes modes seem more alike in roughness than they are, so higher powers are tried.
const STIFFNESS_POWERS: [i32; 3] = [1, 2, 8];
/// Marks a cell that is in no equation.
const APART: u32 = u32::MAX;

fn settings(recipe: &CompletionRecipe) -> (&[f64], f64) {
    let params = &recipe.params;
    params
        .stiffness
        .as_deref()
        .zip(params.tension)
        .expect("the recipe was started")
}

fn ordered_modes(recipe: &CompletionRecipe) -> usize {
    settings(recipe)
        .0
        .iter()
        .filter(|&&stiffness| stiffness > 0.0)
        .count()
}

/// To two digits, which keeps a report short.
fn rounded(stiffness: f64) -> f64 {
    (100.0 * stiffness).round() / 100.0
}

fn tensions(recipe: &CompletionRecipe, _: &TensorSurvey) -> Option<Ladder<CompletionParams>> {
    let climb = Climb::Outwards {
        first: FIRST_TENSION,
        patience: 1,
    };
    Ladder::extending(recipe, climb, TENSIONS, 1e-3..=1e3, |recipe, tension| {
        recipe.params.tension = Some(tension)
    })
}

fn stiffnesses(
    recipe: &CompletionRecipe,
    survey: &TensorSurvey,
) -> Option<Ladder<CompletionParams>> {
    let powers = STIFFNESS_POWERS
        .into_iter()
        .filter(|_| survey.first_round && ordered_modes(recipe) > 1);
    Ladder::of(
        recipe,
        Climb::Outwards {
            first: 0,
            patience: 1,
        },
        powers,
        |recipe, power| {
            let stiffness = recipe.params.stiffness.iter_mut().flatten();
            stiffness.for_each(|stiffness| *stiffness = rounded(stiffness.powi(power)));
        },
    )
}

pub(super) struct SmoothCompletion;

impl CompletionMethod for SmoothCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const {
            &[
                Parameter::new("ordered-modes", &[]),
                Parameter::structural("stiffness", &[stiffnesses]),
                Parameter::new("tension", &[tensions]),
            ]
        }
    }

    fn check_ranges(&self, given: &CompletionParams, seen: &Observations) -> Result<()> {
        check_mode_weights("stiffness", given.stiffness.as_deref(), seen.shape().len())?;
        require_non_negative("tension", given.tension)
    }

    /// A mode is as stiff as its neighbours are alike.
    fn start(&self, recipe: &mut CompletionRecipe, look: &Look) {
        let (params, all) = (
            &mut recipe.params,
            (0..look.shape.len()).collect::<Vec<_>>(),
        );
        let found = if look.ordered.is_empty() {
            &all
        } else {
            &look.ordered
        };
        let ordered = params.ordered_modes.take().unwrap_or(found.clone());
        let roughness = |mode: usize| {
            look.roughness
                .get(mode)
                .copied()
                .filter(|own| own.is_finite())
        };
        let least = ordered
            .iter()
            .filter_map(|&mode| roughness(mode))
            .fold(f64::INFINITY, f64::min);
        let stiffness = |mode: usize| match roughness(mode) {
            _ if !ordered.contains(&mode) => 0.0,
            Some(own) if own > least => rounded((least / own).powi(2)).max(0.01),
            _ => 1.0,
        };
        params
            .stiffness
            .get_or_insert_with(|| all.iter().copied().map(stiffness).collect());
        params.tension.get_or_insert(TENSIONS[FIRST_TENSION]);
    }

    fn turn(&self, given: &CompletionParams, look: &Look) -> Option<u32> {
        (!look.ordered.is_empty() || given.ordered_modes.is_some() || given.stiffness.is_some())
            .then_some(1)
    }

    /// The error changes slowly, over many decades.
    fn walk(&self, density: f64) -> Option<Walk<CompletionParams>> {
        Some(Walk {
            first: 0.5,
            decades: [0.0, 4.0],
            setback: 0.0,
            is_level: |step| step.decades > 0.0 && step.change < 2e-3,
            ..upwards_from_exact(density / 2.0)
        })
    }

    /// The penalty is a square, so lambda has no unit.
    fn sensitivity(&self, recipe: &CompletionRecipe, _: &Extent) -> Sensitivity {
        let lambda = Scale {
            unit: 1.0,
            natural: 1.0 / (1.0 + settings(recipe).1),
        };
        Sensitivity { lambda, slope: 1.0 }
    }

    fn work(&self, recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> f64 {
        self.cost(recipe, shape, observations).iteration
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> Cost {
        let (cells, width) = (
            shape.iter().product::<usize>() as f64,
            1.0 + 2.0 * ordered_modes(recipe) as f64,
        );
        let near_gaps = cells.min(width * (cells - observations as f64).max(0.0));
        let rows = if recipe.is_exact() { near_gaps } else { cells };
        Cost {
            set_up: width * (40.0 * cells + 100.0 * rows),
            iteration: STEPS_AN_ITERATION as f64 * (rows * (14.0 * width + 30.0) + 3e4),
            iterations: 8.0,
        }
    }

    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        if shape.iter().map(|&size| size as f64).product::<f64>() >= f64::from(APART) {
            return Err(Error::data(
                "the penalty smooth takes fewer than 2^32 cells",
            ));
        }
        admit_dense(engine, shape, 4 * ordered_modes(recipe) + 16, 0.0)
    }

    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1e-3, 1000)
    }

    fn trial_stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1e-2, 20)
    }

    fn can_be_robust(&self) -> bool {
        false
    }

    /// Lambda decides which cells are unknown.
    fn resumes(&self) -> bool {
        false
    }

    fn sees_constants(&self) -> bool {
        false
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        Ok(on_engine!(engine, |backend| Box::new(Spline::new(
            backend, input
        ))))
    }
}

/// The normal equations, for the values times the roots of their volumes. Over lambda they are
/// `(L (L + tension) + pull) x = pull y`, where the pull is a cell's observations over lambda.
struct Spline<B: Backend> {
    backend: B,
    laplacian: Laplacian,
    start: Vec<B::Real>,
    /// Each cell's row. The unknown cells and their neighbours have one.
    rows: Vec<u32>,
    bending: Bending<B>,
    system: LinearSystem<B>,
}

struct Bending<B: Backend> {
    matrix: Sparse<B>,
    tension: f64,
    /// Absent from an exact fit.
    pulls: Option<B::Array>,
    /// 0 for a cell that is known.
    inverse_diagonal: B::Array,
    spare: B::Array,
}

impl<B: Backend> Operator<B> for Bending<B> {
    fn multiply(&mut self, backend: &B, direction: &B::Array, out: &mut B::Array) {
        let spare = &mut self.spare;
        backend.sparse_product(&self.matrix, self.tension, direction, spare);
        self.matrix.apply(backend, spare, out);
        if let Some(pulls) = &self.pulls {
            backend.copy(direction, spare);
            backend.entrywise(Entrywise::Multiply, spare, &[pulls], None);
            backend.combine(out, 1.0, &[(1.0, spare)]);
        }
    }

    fn precondition(&mut self, backend: &B, residual: &B::Array, out: &mut B::Array) {
        backend.copy(residual, out);
        backend.entrywise(Entrywise::Multiply, out, &[&self.inverse_diagonal], None);
    }
}

impl<B: Backend> Spline<B> {
    fn new(backend: B, input: &Completing) -> Self {
        let (stiffness, tension) = settings(input.recipe);
        let (laplacian, lambda) = (
            Laplacian::new(input.seen, stiffness),
            Units::new(input.recipe, input.extent()).lambda(),
        );
        let (means, counts) = input.standardiser.dense::<B::Real>(input.seen);
        let is_missing = |cell: usize| means[cell].wide().is_nan();
        let mut lines: Vec<f32> = means.iter().map(|mean| mean.wide() as f32).collect();
        laplacian.interpolate(&mut lines);
        let first = |(cell, line): (usize, f32)| {
            if is_missing(cell) {
                Sealed::of(line.into())
            } else {
                means[cell]
            }
        };
        let start: Vec<B::Real> = lines.into_iter().enumerate().map(first).collect();

        let is_unknown = |cell: usize| lambda > 0.0 || is_missing(cell);
        let (rows, cells) = number_rows(&laplacian, means.len(), is_unknown);
        let (len, mut entries) = (cells.len(), vec![(0, 0.0); laplacian.width()]);
        let [mut bent, mut pulls, mut preconditioner] = [(); 3].map(|()| vec![0.0; len]);
        let scaled = |(cell, value): (usize, &B::Real)| value.wide() * laplacian.root_volume(cell);
        let scaled: Vec<f64> = start.iter().enumerate().map(scaled).collect();
        let matrix = Sparse::new(&backend, [len, entries.len()], |row, out| {
            let cell = cells[row] as usize;
            let volume = laplacian.row(cell, &mut entries).powi(2);
            let mut curvature = tension * entries[0].1;
            bent[row] = -tension * scaled[cell];
            for (out, &(other, weight)) in out.iter_mut().zip(&entries) {
                bent[row] -= weight * scaled[other];
                curvature += weight * weight;
                if rows[other] != APART {
                    *out = (rows[other], weight);
                }
            }
            if lambda > 0.0 && !is_missing(cell) {
                pulls[row] =
                    counts.as_ref().map_or(1.0, |counts| counts[cell].wide()) / lambda / volume;
            }
            if is_unknown(cell) && curvature + pulls[row] > 0.0 {
                preconditioner[row] = 1.0 / (curvature + pulls[row]);
            }
        });
        // The start matches the observations, so only its bending is left to correct.
        let (spare, mut system) = (backend.upload_wide(bent), LinearSystem::new(&backend, len));
        matrix.apply(&backend, &spare, &mut system.residual);
        let mut bending = Bending {
            matrix,
            tension,
            pulls: (lambda > 0.0).then(|| backend.upload_wide(pulls)),
            inverse_diagonal: backend.upload_wide(preconditioner),
            spare,
        };
        system.start(&backend, &mut bending);
        Self {
            backend,
            laplacian,
            start,
            rows,
            bending,
            system,
        }
    }

    fn value(&self, cell: usize, correction: Option<&B::Real>) -> f64 {
        self.start[cell].wide()
            + correction.map_or(0.0, |own| own.wide() / self.laplacian.root_volume(cell))
    }
}

/// Each cell's row, and each row's cell. The first cell has one in any case, so that no array is empty.
fn number_rows(
    laplacian: &Laplacian,
    len: usize,
    is_unknown: impl Fn(usize) -> bool,
) -> (Vec<u32>, Vec<u32>) {
    let (mut rows, mut entries) = (vec![APART; len], vec![(0, 0.0); laplacian.width()]);
    rows[0] = 0;
    for cell in (0..len).filter(|&cell| is_unknown(cell)) {
        laplacian.row(cell, &mut entries);
        entries.iter().for_each(|&(near, _)| rows[near] = 0);
    }
    let cells: Vec<u32> = (0..len as u32)
        .filter(|&cell| rows[cell as usize] == 0)
        .collect();
    cells
        .iter()
        .zip(0..)
        .for_each(|(&cell, row)| rows[cell as usize] = row);
    (rows, cells)
}

impl<B: Backend> CompletionPath for Spline<B> {
    fn solve(&mut self, _: f64, limits: &Limits) -> Result<Run> {
        self.system.run(&self.backend, limits, &mut self.bending)
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        let row = |&cell: &usize| Some(self.rows[cell]).filter(|&row| row != APART);
        let rows: Vec<usize> = cells
            .iter()
            .filter_map(row)
            .map(|row| row as usize)
            .collect();
        let corrections = self.backend.read_at(&self.system.solution, &rows)?;
        let mut corrections = corrections.iter();
        let value = |cell: &usize| self.value(*cell, row(cell).and_then(|_| corrections.next()));
        Ok(cells.iter().map(value).collect())
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        let corrections = self.backend.read(&[&self.system.solution])?.remove(0);
        let cells = 0..self.start.len();
        let values: Vec<B::Real> = cells
            .clone()
            .map(|cell| Sealed::of(self.value(cell, corrections.get(self.rows[cell] as usize))))
            .collect();
        let scaled: Vec<f64> = cells
            .clone()
            .map(|cell| values[cell].wide() * self.laplacian.root_volume(cell))
            .collect();
        let mut entries = vec![(0, 0.0); self.laplacian.width()];
        let energy = |cell: usize| {
            self.laplacian.row(cell, &mut entries);
            let bend: f64 = entries
                .iter()
                .map(|&(other, weight)| weight * scaled[other])
                .sum();
            bend * (bend + self.bending.tension * scaled[cell]) / 2.0
        };
        Ok(Estimate {
            penalty: cells.map(energy).sum(),
            values: Floats::from_vec(values),
            ranks: Vec::new(),
        })
    }
}
