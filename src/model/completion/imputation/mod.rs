//! Random completions of independent rows, for multiple imputation (Rubin 1987).
//!
//! A row's gaps are drawn one after another, each given the row's entries and its draws so far. A label is
//! drawn by its chances, and a number by its variable's held-out residuals. Arrays are `[rows, variables]`, in
//! the solver's units.

mod chances;
mod residuals;

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut1, Axis, s};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::weighted::WeightedIndex;
use serde::{Deserialize, Serialize};

use self::chances::Chances;
use self::residuals::{Predicted, Residuals};
use super::{Asked, Completing, CompletionRecipe, Learned, Penalty, Units};
use crate::backend::Engine;
use crate::data::{Observations, Role, Standardiser, Variable};
use crate::error::Result;
use crate::solver::{Limits, Stage, Watch};

/// Residuals come from up to so many rows, each predicted by a fit without its fold.
const MOST_ROWS: usize = 4000;
const FOLDS: usize = 4;
/// A wider table has several of a row's columns hidden at a time.
const MOST_PASSES: usize = 12;

/// What is drawn in one step.
pub(crate) enum Drawn {
    Number(usize),
    /// Indicators, of which one at most is on. Each has its value when off and when on.
    Label(Range<usize>, Vec<[f64; 2]>),
}

impl Drawn {
    fn variables(&self) -> Range<usize> {
        match self {
            Self::Number(at) => *at..at + 1,
            Self::Label(variables, _) => variables.clone(),
        }
    }
}

/// What turns a model's means and deviations into draws, by variable. Without it they are taken as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Calibration {
    residuals: Vec<Residuals>,
    chances: BTreeMap<usize, Chances>,
}

/// A method that fills each row alone, with its settings.
pub(crate) struct RowMethod<'a> {
    pub engine: &'a Engine,
    pub recipe: CompletionRecipe,
    /// They may be left out.
    pub variables: &'a [Variable],
    pub drawn: Vec<Drawn>,
    pub watch: &'a Watch,
}

impl RowMethod<'_> {
    /// `None` if the method learns nothing.
    pub fn learn(&self, rows: ArrayView2<f64>, seed: u64) -> Result<Option<Learned>> {
        let (mut seen, method) = (Observations::from_array(rows), self.recipe.method());
        if !self.variables.is_empty() {
            seen.axes[1].role = Role::Columns(self.variables.into());
        }
        let standardiser = Standardiser::identity(
            rows.shape(),
            rows.iter().filter(|value| !value.is_nan()).count(),
        );
        let input = Completing {
            seen: &seen,
            standardiser: &standardiser,
            recipe: &self.recipe,
            start: None,
            learned: None,
            seed,
            is_interrupted: &|| false,
        };
        let (mut path, stopping) = (
            input.open(self.engine)?,
            method.stopping(&self.recipe, rows.len()),
        );
        path.solve(
            Units::new(&self.recipe, input.extent()).lambda(),
            &Limits {
                stopping,
                stage: Stage::Validating,
                watch: self.watch,
            },
        )?;
        path.learned()
    }

    /// The means and the deviations. Without a model they are those of a standardised variable.
    fn fill(
        &self,
        learned: Option<&Learned>,
        rows: ArrayView2<f64>,
        member: Option<usize>,
    ) -> Result<[Array2<f64>; 2]> {
        let Some(learned) = learned else {
            return Ok([Array2::zeros(rows.dim()), Array2::ones(rows.dim())]);
        };
        let filled = self.recipe.method().fill_slices(
            self.engine,
            learned,
            rows.t(),
            Asked {
                deviations: true,
                member,
            },
        )?;
        Ok(filled.map(Array2::reversed_axes))
    }

    /// The calibration, and the size of each held-out error, in deviations.
    pub fn calibrate(&self, rows: ArrayView2<f64>, seed: u64) -> Result<(Calibration, Vec<f64>)> {
        let rows = rows
            .slice(s![..;rows.nrows().div_ceil(MOST_ROWS), ..])
            .as_standard_layout()
            .into_owned();
        let held_out = self.held_out(rows.view(), seed)?;
        let sizes = held_out
            .iter()
            .flatten()
            .map(|entry| entry.residual().abs())
            .filter(|size| size.is_finite())
            .collect();
        let residuals = held_out.into_iter().map(Residuals::of).collect();
        Ok((
            Calibration {
                residuals,
                chances: self.chances(rows.view(), seed)?,
            },
            sizes,
        ))
    }

    /// These come from the fitted rows themselves, since the noise in held-out means would flatten them. A network's
    /// means are chances already.
    fn chances(&self, rows: ArrayView2<f64>, seed: u64) -> Result<BTreeMap<usize, Chances>> {
        let (mut all, is_label) = (BTreeMap::new(), |drawn: &Drawn| {
            matches!(drawn, Drawn::Label(..))
        });
        if self.recipe.params.penalty != Penalty::OF_ROWS || !self.drawn.iter().any(is_label) {
            return Ok(all);
        }
        let learned = self.learn(rows, seed)?;
        for drawn in &self.drawn {
            let Drawn::Label(variables, levels) = drawn else {
                continue;
            };
            let mut shown = rows.select(
                Axis(0),
                &Vec::from_iter(
                    (0..rows.nrows()).filter(|&row| !rows[[row, variables.start]].is_nan()),
                ),
            );
            if shown.is_empty() || self.watch.stopped() {
                continue;
            }
            let own = |rows: &Array2<f64>| {
                Array2::from_shape_fn((rows.nrows(), levels.len()), |(row, at)| {
                    share(rows[[row, variables.start + at]], levels[at])
                })
            };
            let indicators = own(&shown);
            shown.slice_mut(s![.., variables.clone()]).fill(f64::NAN);
            let [means, _] = self.fill(learned.as_ref(), shown.view(), None)?;
            all.insert(
                variables.start,
                Chances::fit(own(&means).view(), indicators.view()),
            );
        }
        Ok(all)
    }

    /// Each variable's held-out entries, if it is a number.
    fn held_out(&self, rows: ArrayView2<f64>, seed: u64) -> Result<Vec<Vec<Predicted>>> {
        let mut entries = vec![Vec::new(); rows.ncols()];
        let numbers = Vec::from_iter(self.drawn.iter().filter_map(|drawn| match drawn {
            Drawn::Number(at) => Some(*at),
            Drawn::Label(..) => None,
        }));
        let passes = numbers.len().min(MOST_PASSES);
        for fold in (0..FOLDS.min(rows.nrows()))
            .filter(|_| passes > 0 && rows.nrows() > 1 && !self.watch.stopped())
        {
            let (scored, kept): (Vec<_>, Vec<_>) =
                (0..rows.nrows()).partition(|row| row % FOLDS == fold);
            let (learned, scored) = (
                self.learn(rows.select(Axis(0), &kept).view(), seed)?,
                rows.select(Axis(0), &scored),
            );
            for pass in 0..passes {
                let (mut shown, hidden) = (scored.clone(), numbers[pass..].iter().step_by(passes));
                hidden
                    .clone()
                    .for_each(|&at| shown.column_mut(at).fill(f64::NAN));
                let [means, deviations] = self.fill(learned.as_ref(), shown.view(), None)?;
                for &at in hidden {
                    let entry = |row: usize| Predicted {
                        value: scored[[row, at]],
                        mean: means[[row, at]],
                        deviation: deviations[[row, at]],
                    };
                    entries[at].extend(
                        (0..scored.nrows())
                            .map(entry)
                            .filter(|entry| !entry.value.is_nan()),
                    );
                }
            }
        }
        Ok(entries)
    }

    /// Draws the gaps of the `rows`. An ensemble speaks through one `member`, if that is given.
    pub fn draw(
        &self,
        (learned, member): (Option<&Learned>, Option<usize>),
        Calibration { residuals, chances }: &Calibration,
        mut rows: Array2<f64>,
        random: &mut ChaCha8Rng,
    ) -> Result<Array2<f64>> {
        // Labels go first, since a number given a label is nearer to linear than a label given a number.
        let mut order = Vec::from_iter(&self.drawn);
        order.sort_by_key(|drawn| matches!(drawn, Drawn::Number(_)));
        let gaps = |row: ndarray::ArrayView1<f64>| {
            Vec::from_iter(
                order
                    .iter()
                    .copied()
                    .filter(|drawn| row[drawn.variables().start].is_nan()),
            )
        };
        let (gaps, normal) = (
            Vec::from_iter(rows.rows().into_iter().map(gaps)),
            Residuals::default(),
        );
        for round in 0..gaps.iter().map(Vec::len).max().unwrap_or(0) {
            let open = Vec::from_iter((0..gaps.len()).filter(|&row| gaps[row].len() > round));
            let [means, deviations] =
                self.fill(learned, rows.select(Axis(0), &open).view(), member)?;
            for (place, &row) in open.iter().enumerate() {
                match gaps[row][round] {
                    &Drawn::Number(at) => {
                        rows[[row, at]] = residuals.get(at).unwrap_or(&normal).draw(
                            means[[place, at]],
                            deviations[[place, at]],
                            random,
                        )
                    }
                    Drawn::Label(variables, levels) => {
                        let mut indicators = rows.slice_mut(s![row, variables.clone()]);
                        indicators.assign(&means.slice(s![place, variables.clone()]));
                        draw_label(indicators, levels, chances.get(&variables.start), random);
                    }
                }
            }
        }
        Ok(rows)
    }

    /// A model as likely as this one: its refit to rows that it has drawn itself, of which each variable has its
    /// `observed` share (a parametric bootstrap). `None` if it is no distribution.
    pub fn resampled(
        &self,
        learned: &Learned,
        rows: usize,
        observed: &[f64],
        random: &mut ChaCha8Rng,
    ) -> Result<Option<Learned>> {
        let Some(simulated) =
            self.recipe
                .method()
                .simulate(learned, [observed.len(), rows], random)?
        else {
            return Ok(None);
        };
        let mut simulated = simulated.reversed_axes().as_standard_layout().into_owned();
        for mut row in simulated.rows_mut() {
            for variables in self.drawn.iter().map(Drawn::variables) {
                if random.random::<f64>() >= observed[variables.start] {
                    row.slice_mut(s![variables]).fill(f64::NAN);
                }
            }
        }
        self.learn(simulated.view(), random.random())
    }
}

/// How far a value is from an indicator's `off` to its `on`. One that a scaling cannot tell apart is off.
fn share(value: f64, [off, on]: [f64; 2]) -> f64 {
    if on == off {
        0.0
    } else {
        (value - off) / (on - off)
    }
}

/// Replaces the means of some `indicators` by a draw, in which none may be on.
fn draw_label(
    mut indicators: ArrayViewMut1<f64>,
    levels: &[[f64; 2]],
    calibration: Option<&Chances>,
    random: &mut ChaCha8Rng,
) {
    let means = Vec::from_iter(
        indicators
            .iter()
            .zip(levels)
            .map(|(&mean, &levels)| share(mean, levels)),
    );
    let chances = match calibration.and_then(|chances| chances.odds(&means)) {
        Some(odds) => [odds, vec![1.0]].concat(),
        None => [&means[..], &[1.0 - means.iter().sum::<f64>()]].concat(),
    };
    let chosen = WeightedIndex::new(chances.iter().map(|chance| chance.max(0.0)))
        .map_or(levels.len(), |index| random.sample(index));
    for (at, (indicator, levels)) in indicators.iter_mut().zip(levels).enumerate() {
        *indicator = levels[usize::from(at == chosen)];
    }
}
