//! A sum of effects of single columns, which stands beside the layers of a numeric target.
//!
//! Gradient descent leaves a little of every input in the layers, so they blur a target that a few columns
//! nearly fix. Here columns enter only on evidence, and each is solved for exactly (Hastie and Tibshirani 1990).

use serde::{Deserialize, Serialize};

use super::smoother::{Place, Prior, Smoother, value_at};
use crate::data::Tasks;
use crate::error::Result;
use crate::model::network::knots;
use crate::text::labels::Factor;

/// The most ramps of a curve. The ridge smooths it, so more would only cost time.
const RAMPS: usize = 256;
/// A curve goes on past each end, along its last so many ramps and for as far as they reach.
const OUTER_RAMPS: usize = 4;
/// The log of the odds that an effect needs to enter: about 20 to 1.
const LEAST_EVIDENCE: f64 = 3.0;
/// The times that all effects are tried, and that those which entered are refitted after each.
const ROUNDS: usize = 6;
const SWEEPS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Basis {
    /// Straight lines between these knots, which rise.
    Curve(Vec<f64>),
    /// A coefficient for each of these values, which rise. It serves a number that is a code.
    Values(Vec<f64>),
    Labels(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Effect {
    column: String,
    basis: Basis,
    coefficients: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Additive {
    mean: f64,
    effects: Vec<Effect>,
}

/// The effects that may enter, each with the places of some rows.
pub(super) struct Candidates(Vec<(String, Basis, Vec<Place>)>);

impl Basis {
    fn len(&self) -> usize {
        match self {
            Self::Curve(values) | Self::Values(values) => values.len(),
            Self::Labels(labels) => labels.len(),
        }
    }

    fn places(&self, table: &Tasks, column: &String, rows: &[usize]) -> Result<Vec<Place>> {
        let numbers = || -> Result<_> {
            let column = table.locate([column].into_iter())?[0];
            Ok(rows.iter().map(move |&row| table.features.get(row, column)))
        };
        Ok(match self {
            Self::Curve(knots) => Vec::from_iter(numbers()?.map(|value| {
                let at = knots
                    .partition_point(|&knot| knot < value)
                    .clamp(1, knots.len() - 1)
                    - 1;
                Some((
                    at,
                    ((value - knots[at]) / (knots[at + 1] - knots[at])).clamp(0.0, 1.0),
                ))
            })),
            Self::Values(values) => Vec::from_iter(numbers()?.map(|value| {
                let at = values.partition_point(|&known| known < value);
                (values.get(at) == Some(&value)).then_some((at, 0.0))
            })),
            Self::Labels(labels) => {
                let place_of = table.labelled(column)?.places_in(labels);
                Vec::from_iter(rows.iter().map(|&row| Some((place_of(row)?, 0.0))))
            }
        })
    }
}

impl Effect {
    /// Adds a knot past each end of a curve.
    fn extended(mut self) -> Self {
        if let Basis::Curve(knots) = &mut self.basis {
            for values in [knots, &mut self.coefficients] {
                let (last, reach) = (values.len() - 1, OUTER_RAMPS.min(values.len() - 1));
                values.push(2.0 * values[last] - values[last - reach]);
                values.insert(0, 2.0 * values[0] - values[reach]);
            }
        }
        self
    }

    fn is_consistent(&self) -> bool {
        let is_sound = match &self.basis {
            Basis::Curve(knots) => knots.len() > 1 && knots.is_sorted_by(|a, b| a < b),
            _ => true,
        };
        is_sound && self.coefficients.len() == self.basis.len()
    }
}

impl Candidates {
    /// Each of the `numbers` may be a line, a curve, or a code if its values repeat.
    pub fn new(
        table: &Tasks,
        numbers: &[&str],
        labelled: &[&Factor],
        rows: &[usize],
    ) -> Result<Self> {
        let mut bases = Vec::from_iter(
            labelled
                .iter()
                .map(|column| (column.name.clone(), Basis::Labels(column.levels.clone()))),
        );
        let names = Vec::from_iter(numbers.iter().map(|name| name.to_string()));
        for (name, column) in names.iter().zip(table.locate(names.iter())?) {
            let mut values =
                Vec::from_iter(rows.iter().map(|&row| table.features.get(row, column)));
            values.sort_by(f64::total_cmp);
            let knots = knots(&values, RAMPS);
            values.dedup();
            let mut add = |basis| bases.push((name.clone(), basis));
            if let [least, .., greatest] = values[..] {
                add(Basis::Curve(vec![least, greatest]));
            }
            if !knots.is_empty() {
                add(Basis::Curve(knots));
            }
            if (3..=rows.len() / 2).contains(&values.len()) {
                add(Basis::Values(values));
            }
        }
        let placed = |(name, basis): (String, Basis)| {
            let places = basis.places(table, &name, rows)?;
            Ok((name, basis, places))
        };
        bases
            .into_iter()
            .map(placed)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Forward selection with backfitting. The `values` and their `weights` are those of the candidates' rows.
    pub fn fit(&self, values: &[f64], weights: &[f64]) -> Additive {
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let mean = values
            .iter()
            .zip(weights)
            .map(|(value, weight)| value * weight / total)
            .sum::<f64>();
        let mut residuals = Vec::from_iter(values.iter().map(|value| value - mean));
        let mut smoothers = Vec::from_iter(self.0.iter().map(|(_, basis, places)| {
            let prior = if matches!(basis, Basis::Curve(_)) {
                Prior::RandomWalk
            } else {
                Prior::Independent
            };
            Smoother::new(places, weights, prior, basis.len())
        }));
        let mut entered = Vec::new();
        for _ in 0..ROUNDS {
            let waiting = (0..smoothers.len()).filter(|at| !entered.contains(at));
            let tried = waiting.map(|at| (smoothers[at].propose(&residuals).evidence, at));
            let mut likely = Vec::from_iter(tried.filter(|tried| tried.0 > LEAST_EVIDENCE));
            if likely.is_empty() {
                break;
            }
            likely.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (evidence, at) in likely {
                // One that has lost half of its evidence to those before it waits for the next round.
                let proposal = smoothers[at].propose(&residuals);
                if proposal.evidence > LEAST_EVIDENCE.max(evidence / 2.0) {
                    smoothers[at].accept(proposal, &mut residuals);
                    entered.push(at);
                }
            }
            for &at in entered.iter().cycle().take(SWEEPS * entered.len()) {
                let proposal = smoothers[at].propose(&residuals);
                smoothers[at].accept(proposal, &mut residuals);
            }
        }
        let effect = |at: usize| Effect {
            column: self.0[at].0.clone(),
            basis: self.0[at].1.clone(),
            coefficients: std::mem::take(&mut smoothers[at].coefficients),
        };
        let effects = entered.into_iter().map(effect).map(Effect::extended);
        Additive {
            mean,
            effects: effects.filter(Effect::is_consistent).collect(),
        }
    }
}

impl Additive {
    pub fn predict(&self, table: &Tasks, rows: &[usize]) -> Result<Vec<f64>> {
        let mut sums = vec![self.mean; rows.len()];
        for Effect {
            column,
            basis,
            coefficients,
        } in &self.effects
        {
            for (sum, place) in sums.iter_mut().zip(basis.places(table, column, rows)?) {
                *sum += value_at(coefficients, place);
            }
        }
        Ok(sums)
    }

    /// Without the effects of the labels in these `columns`.
    pub fn without(mut self, columns: &[&str]) -> Self {
        self.effects.retain(|effect| {
            !matches!(effect.basis, Basis::Labels(_)) || !columns.contains(&effect.column.as_str())
        });
        self
    }

    pub fn is_consistent(&self) -> bool {
        self.effects.iter().all(Effect::is_consistent)
    }
}
