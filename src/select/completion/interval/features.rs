//! What tells how wrong a fill may be, and the scale on which that is measured.

use super::Filling;
use crate::data::{Fibres, GapKind, Indexer, Observations, Standardiser, Summary, Transform};
use crate::model::completion::CompletionParams;
use crate::select::completion::look::{FirstLook, Likeness};

/// Roughness and distance are measured along this many ordered modes.
const MOST_MODES: usize = 3;
/// Roughness is averaged over this many passes of the weights 1, 2, 1.
const BLURS: usize = 2;

/// One column's transform, softened so that it is defined for any fill.
#[derive(Clone, Copy)]
struct ColumnScale {
    transform: Option<Transform>,
    least: f64,
    mean: f64,
    unit: f64,
}

impl ColumnScale {
    /// Below this, the logarithm gives way to a straight line.
    fn knee(&self) -> f64 {
        self.least
            .max(1e-6 * self.mean)
            .max(f64::MIN_POSITIVE.sqrt())
    }

    fn bent(&self, value: f64) -> f64 {
        match self.transform {
            None => value - self.mean,
            Some(Transform::Sqrt) => value.abs().sqrt().copysign(value),
            Some(Transform::Log) => (value / self.knee()).asinh(),
            Some(Transform::Log1p) => value.asinh(),
        }
    }

    fn unbent(&self, value: f64) -> f64 {
        match self.transform {
            None => value + self.mean,
            Some(Transform::Sqrt) => value * value.abs(),
            Some(Transform::Log) => value.sinh() * self.knee(),
            Some(Transform::Log1p) => value.sinh(),
        }
    }
}

/// Values without their skew, in their columns' units.
pub(super) struct FittingScale {
    indexer: Indexer,
    mode: Option<usize>,
    columns: Vec<ColumnScale>,
    /// These hold the bounds of the fills.
    standardiser: Standardiser,
    range: [f64; 2],
}

impl FittingScale {
    pub fn new(seen: &Observations, look: &FirstLook, params: &CompletionParams) -> Self {
        let (indexer, columns) = (Indexer::new(seen.shape()), &look.columns);
        let mode = columns
            .mode
            .filter(|_| columns.likeness == Likeness::OwnUnits);
        let moments = if mode.is_some() {
            columns.moments.clone()
        } else {
            vec![crate::data::Moments::total(columns.moments.clone())]
        };
        let mut least = vec![f64::INFINITY; moments.len()];
        seen.visit(0..seen.cell_count(), |cell, value| {
            let least = &mut least[mode.map_or(0, |mode| indexer.index(cell, mode))];
            *least = least.min(value);
        });
        // The fit's own transforms, where they are by these columns; or else the mildest that suit the data.
        let own = Some(&params.transforms)
            .filter(|own| own.len() == 1 || (!own.is_empty() && params.scale_by == mode));
        let transforms = own.or(look.transforms.first()).cloned().unwrap_or_default();
        let column = |at: usize| {
            let (mean, deviation) = (moments[at].mean(), moments[at].deviation());
            let transform = params.transform.or(transforms
                .get(if transforms.len() == 1 { 0 } else { at })
                .copied()
                .flatten());
            let own = ColumnScale {
                transform,
                least: least[at].min(mean),
                mean,
                unit: 1.0,
            };
            let unit = own.bent(mean + deviation) - own.bent(mean);
            ColumnScale {
                unit: if unit.is_normal() { unit } else { 1.0 },
                ..own
            }
        };
        Self {
            columns: (0..moments.len()).map(column).collect(),
            standardiser: Standardiser::fit(seen, &params.preparation()),
            range: params.range(),
            indexer,
            mode,
        }
    }

    #[inline]
    fn column(&self, cell: usize) -> &ColumnScale {
        &self.columns[self.mode.map_or(0, |mode| self.indexer.index(cell, mode))]
    }

    #[inline]
    pub fn forward(&self, cell: usize, value: f64) -> f64 {
        let column = self.column(cell);
        column.bent(value) / column.unit
    }

    /// A value moved by `step` on this scale, as far as the bounds allow.
    pub fn moved(&self, cell: usize, value: f64, step: f64) -> f64 {
        let (column, [low, high]) = (
            self.column(cell),
            self.standardiser.range(&self.indexer, cell),
        );
        let moved = column
            .unbent(column.bent(value) + step * column.unit)
            .max(low)
            .min(high)
            .max(self.range[0])
            .min(self.range[1]);
        if step < 0.0 {
            moved.min(value)
        } else {
            moved.max(value)
        }
    }
}

/// For some cells, their kinds of gap and some sizes that are not negative.
#[derive(Default)]
pub(super) struct Features {
    pub cells: Vec<usize>,
    pub kinds: Vec<GapKind>,
    pub sizes: Vec<Vec<f32>>,
}

impl Features {
    pub fn of(
        seen: &Observations,
        summary: &Summary,
        ordered: &[usize],
        fitting: &FittingScale,
        (cells, kinds): (&[usize], Vec<GapKind>),
        filling: &Filling,
    ) -> Self {
        let each = |size: &dyn Fn(usize, usize, f64) -> f64| -> Vec<f32> {
            let all = cells.iter().zip(&filling.values).enumerate();
            all.map(|(at, (&cell, &value))| size(at, cell, value) as f32)
                .collect()
        };
        let from = |cell: usize, value: f64, other: f64| {
            (fitting.forward(cell, value) - fitting.forward(cell, other)).abs()
        };
        let scarcity = |(index, slices): (usize, &Vec<crate::data::Moments>)| {
            1.0 / (1.0 + slices[index].count())
        };
        let spread = |sizes: &[f32]| {
            each(&|at, cell, value| {
                sizes
                    .get(at)
                    .map_or(0.0, |&own| from(cell, value, value + f64::from(own)))
            })
        };
        let mut sizes = vec![
            each(&|_, cell, value| from(cell, value, fitting.column(cell).least)),
            each(&|_, cell, value| from(cell, value, fitting.column(cell).mean)),
            spread(&filling.disagreement),
            spread(&filling.deviations),
            each(&|_, cell, _| {
                fitting
                    .indexer
                    .indices(cell)
                    .zip(&summary.slices)
                    .map(scarcity)
                    .sum()
            }),
        ];
        if let Some(whole) = &filling.whole {
            let values: Vec<f32> = whole
                .iter()
                .enumerate()
                .map(|(cell, &value)| fitting.forward(cell, value) as f32)
                .collect();
            let lines: Vec<Fibres> = ordered
                .iter()
                .take(MOST_MODES)
                .map(|&mode| Fibres::of(seen.shape(), mode))
                .collect();
            let at_cells =
                |all: Vec<f32>| cells.iter().map(|&cell| all[cell]).collect::<Vec<f32>>();
            let mut nearest = vec![f32::MAX; cells.len()];
            for &line in &lines {
                let slopes = along(line, &values, |[before, own, after]| {
                    (own - before).abs() + (after - own).abs()
                });
                let blur = |all: Vec<f32>, line: &Fibres| {
                    along(*line, &all, |[before, own, after]| {
                        (before + 2.0 * own + after) / 4.0
                    })
                };
                sizes.push(at_cells(
                    lines
                        .iter()
                        .cycle()
                        .take(BLURS * lines.len())
                        .fold(slopes.clone(), blur),
                ));
                sizes.push(at_cells(slopes));
                let distances = at_cells(distances(seen, line));
                nearest
                    .iter_mut()
                    .zip(&distances)
                    .for_each(|(nearest, &own)| *nearest = nearest.min(own));
                sizes.push(distances);
            }
            sizes.extend((lines.len() > 1).then_some(nearest));
        }
        Self {
            cells: cells.to_vec(),
            kinds,
            sizes,
        }
    }

    pub fn append(&mut self, other: Self) {
        self.cells.extend(other.cells);
        self.kinds.extend(other.kinds);
        self.sizes.resize(other.sizes.len(), Vec::new());
        self.sizes
            .iter_mut()
            .zip(other.sizes)
            .for_each(|(own, other)| own.extend(other));
    }
}

/// `rule` of each cell with its two neighbours. An end is its own neighbour.
fn along(line: Fibres, values: &[f32], rule: impl Fn([f32; 3]) -> f32) -> Vec<f32> {
    let mut out = Vec::with_capacity(values.len());
    for block in values.chunks(line.size * line.stride) {
        for index in 0..line.size {
            let [before, own, after] = [index.max(1) - 1, index, (index + 1).min(line.size - 1)]
                .map(|index| &block[index * line.stride..][..line.stride]);
            out.extend(
                before
                    .iter()
                    .zip(own)
                    .zip(after)
                    .map(|((&before, &own), &after)| rule([before, own, after])),
            );
        }
    }
    out
}

/// The steps along the line from each cell to another that is observed, or else the line's length.
fn distances(seen: &Observations, line: Fibres) -> Vec<f32> {
    let (mut observed, far) = (vec![false; seen.cell_count()], line.size as f32);
    seen.visit(0..observed.len(), |cell, _| observed[cell] = true);
    let mut distances = vec![far; observed.len()];
    for first in line.firsts() {
        let mut sweep = |distance: f32, cell: usize| {
            distances[cell] = distances[cell].min(distance);
            if observed[cell] { 1.0 } else { distance + 1.0 }
        };
        line.cells(first).fold(far, &mut sweep);
        line.cells(first).rev().fold(far, &mut sweep);
    }
    distances
}
