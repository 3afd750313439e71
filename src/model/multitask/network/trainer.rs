//! Trains an ensemble until its held-out rows stop gaining, and then fits its intercepts to them.

use ndarray::{Array2, Array3, s};
use rayon::prelude::*;

use super::Network;
use super::group::{Group, Tally};
use super::inputs::Inputs;
use super::intercepts::{Codes, FIRST_VARIANCE, Intercepts};
use super::offsets::{self, Offsets};
use super::responses::{Link, Responses};
use super::stacking::{self, Shares};
use crate::backend::{Backend, Engine, Workload, on_engine};
use crate::data::Loss;
use crate::error::{Error, Result};
use crate::model::multitask::hierarchy::Forecast;
use crate::model::multitask::{Fold, IndexedTable};
use crate::model::network::{Encoded, Layers, Members, Schedule, first_weights, stacked};
use crate::solver::{Limits, Run};

/// Training usually stops after about this share of its epochs.
const USUAL_SHARE: f64 = 0.4;
const DISPATCHES_A_STEP: f64 = 18.0;

pub(crate) struct Plan<'a> {
    /// The members leave these out in turn.
    pub folds: &'a [Fold],
    pub members: usize,
    pub width: usize,
    pub loss: Loss,
    pub seed: u64,
    /// A multiple of the usual budget.
    pub effort: f64,
    /// A fit whose epochs and shares are kept, so that the held-out rows decide nothing.
    pub like: Option<&'a Trained>,
}

impl Plan<'_> {
    fn epochs(&self) -> Option<usize> {
        self.like.map(|earlier| earlier.epochs)
    }
}

pub(crate) struct Trained {
    pub network: Network,
    pub run: Run,
    /// The epochs behind the weights that were kept.
    epochs: usize,
    /// The mean deviance of the held-out rows after them, for standardised targets.
    pub deviance: f64,
    /// The table's rows by outputs. A row's are from layers and intercepts that never saw it.
    held_out: Array2<Forecast>,
}

impl Trained {
    /// A held-out row's forecast of a target, or under the multinomial loss one for each class.
    pub fn held_out(&self, row: usize, target: usize) -> ndarray::ArrayView1<'_, Forecast> {
        let classes = self.network.link.classes;
        self.held_out
            .slice(s![row, target * classes..(target + 1) * classes])
    }
}

pub(crate) struct Trainer<'a> {
    indexed: &'a IndexedTable<'a>,
    plan: Plan<'a>,
    /// Every row of the folds, and those that some member trains on.
    rows: Vec<usize>,
    seen: Vec<usize>,
    inputs: Inputs,
    link: Link,
    schedule: Schedule,
    /// The mean count of inputs that a row has.
    entries: f64,
}

/// What the epochs leave.
struct Descent {
    layers: [Array3<f64>; 3],
    run: Run,
    best: (f64, usize),
    /// Each row's outputs, from members that left it out. The second are as if its task were new.
    outputs: Array2<f64>,
    as_new: Option<Array2<f64>>,
}

impl<'a> Trainer<'a> {
    pub fn new(indexed: &'a IndexedTable, plan: Plan<'a>) -> Result<Self> {
        let mut rows = [&plan.folds[0].kept[..], &plan.folds[0].held_out].concat();
        rows.sort_unstable();
        let seen = if plan.folds.len() == 1 {
            &plan.folds[0].kept
        } else {
            &rows
        };
        let (inputs, link) = (
            Inputs::fit(indexed.table, seen)?,
            Link::fit(indexed, seen, plan.loss),
        );
        let most = plan
            .folds
            .iter()
            .map(|fold| fold.kept.len())
            .fold(1, usize::max);
        let schedule = Schedule::new(most, inputs.count() - inputs.first_dropped(), plan.effort);
        let some = Vec::from_iter(seen.iter().copied().step_by(seen.len().div_ceil(100)));
        let entries = inputs
            .encode::<f32>(indexed.table, &some, true)?
            .values
            .len() as f64
            / some.len() as f64;
        let seen = seen.clone();
        Ok(Self {
            indexed,
            plan,
            seen,
            rows,
            inputs,
            link,
            schedule,
            entries,
        })
    }

    fn weight_count(&self) -> f64 {
        (self.plan.members
            * self.plan.width
            * (self.inputs.count() + self.plan.width + self.link.centres.len())) as f64
    }

    /// What training is likely to take.
    pub fn workload(&self) -> Workload {
        let Schedule {
            batch,
            steps,
            epochs,
            ..
        } = self.schedule;
        let (width, rows) = (self.plan.width as f64, (self.plan.members * batch) as f64);
        // The products run at about twice the usual rate of a solver.
        let step =
            rows * width * (1.5 * (width + self.link.centres.len() as f64) + 2.0 * self.entries)
                + 10.0 * self.weight_count();
        let epoch = Workload::iterating(1.0, steps as f64 * step, steps as f64 * DISPATCHES_A_STEP);
        let epochs = self
            .plan
            .epochs()
            .map_or(USUAL_SHARE * epochs as f64, |epochs| epochs as f64);
        epoch
            .transferring(steps as f64 * rows)
            .times(epochs)
            .transferring(2.0 * self.entries * self.rows.len() as f64)
    }

    pub fn train(&self, engine: &Engine, limits: &Limits) -> Result<Trained> {
        let (table, outputs) = (self.indexed.table, self.link.centres.len());
        let inputs = 2.0 * self.entries * table.rows() as f64;
        let numbers = inputs
            + 12.0 * self.weight_count()
            + (table.rows() * outputs * (4 * self.plan.members + 20)) as f64;
        engine.admit(
            || {
                format!(
                    "a network of {:.0} weights, on {} rows",
                    self.weight_count(),
                    table.rows()
                )
            },
            numbers,
            numbers,
        )?;
        if inputs / 2.0 > f64::from(u32::MAX) / 2.0 {
            return Err(Error::data(
                "a network takes at most 2 billion inputs that are not zero",
            ));
        }
        let responses = Responses::new(&self.link, table, &self.indexed.targets);
        let intercepts = Intercepts::new(table, self.link.spreads.len(), outputs);
        let codes = intercepts.codes(table)?;
        let Descent {
            layers,
            run,
            best: (deviance, epochs),
            mut outputs,
            as_new,
        } = on_engine!(engine, |backend| self.descend(
            backend,
            &responses,
            (&intercepts, &codes),
            limits
        ))?;
        let mut network = Network {
            inputs: self.inputs.clone(),
            link: self.link.clone(),
            intercepts: intercepts.clone(),
            stacked: Vec::new(),
            layers,
        };
        let rows = (self.plan.folds, &self.seen[..]);
        let cross_fit = |outputs: &Array2<f64>, as_new: &Option<Array2<f64>>| {
            intercepts.cross_fit(&responses, (outputs, as_new.as_ref()), &codes, rows)
        };
        let mut fitted = cross_fit(&outputs, &as_new);
        let shares = self
            .plan
            .like
            .map_or(Shares::Against(&fitted.sums), |earlier| {
                Shares::Like(&earlier.network.stacked)
            });
        let parts = stacking::stack(&network, (table, &responses), rows, shares)?;
        if !parts.is_empty() {
            let mut as_new = as_new.unwrap_or_else(|| outputs.clone());
            for (part, [additive, unlabelled]) in &parts {
                part.mix_all(&mut outputs, additive);
                part.mix_all(&mut as_new, unlabelled);
                part.mix_all(&mut fitted.sums, additive);
                fitted.intercepts.scale(part.output, 1.0 - part.share);
            }
            // The additive model has effects for the labels already, so a second fit gives only variances.
            fitted.take_variances(cross_fit(&outputs, &Some(as_new)));
        }
        network.stacked = parts.into_iter().map(|(part, _)| part).collect();
        let mut held_out = Array2::default(outputs.dim());
        for &row in self.plan.folds.iter().flat_map(|fold| &fold.held_out) {
            let sums = [&fitted.sums, &fitted.variances].map(|all| all.row(row).to_owned());
            self.link.forecast(
                sums,
                table.offset(row),
                &fitted.intercepts.dispersions,
                held_out.row_mut(row),
            );
        }
        network.intercepts = fitted.intercepts;
        Ok(Trained {
            network,
            run,
            epochs,
            deviance,
            held_out,
        })
    }

    fn fold_of(&self, member: usize) -> &'a Fold {
        &self.plan.folds[member % self.plan.folds.len()]
    }

    fn descend<B: Backend>(
        &self,
        backend: B,
        responses: &Responses,
        labels: (&Intercepts, &Codes),
        limits: &Limits,
    ) -> Result<Descent> {
        let (table, plan) = (self.indexed.table, &self.plan);
        let all = Vec::from_iter(0..table.rows());
        let encode = |backend: &B, knows_tasks| {
            Ok::<_, Error>(Encoded::new(
                backend,
                &self.inputs.layout(),
                self.inputs.encode(table, &all, knows_tasks)?,
            ))
        };
        let examples = responses.examples(&backend, encode(&backend, true)?);
        let sizes = [
            plan.members,
            self.inputs.count(),
            plan.width,
            self.link.centres.len(),
        ];
        let first = first_weights(sizes, self.inputs.constant(), plan.seed);
        let group = |members: Members<B>| {
            let offsets = Offsets::new(&members.backend, responses, labels, members.numbers.len());
            let folds = members
                .numbers
                .clone()
                .map(|member| self.fold_of(member))
                .collect();
            Group::new(members, &examples, folds, offsets)
        };
        let mut groups = Vec::from_iter(
            Members::split(backend, &first, self.schedule.batch)
                .into_iter()
                .map(group),
        );
        let (run, best) = self.run_epochs(&mut groups, responses, labels.0.terms.len(), limits)?;
        let outputs = self.held_out_outputs(&mut groups, &examples.encoded)?;
        let as_new = (self.inputs.has_tasks() && plan.epochs().is_none()).then(|| {
            let encoded = encode(&groups[0].members.backend, false)?;
            self.held_out_outputs(&mut groups, &encoded)
        });
        Ok(Descent {
            layers: stacked(groups.iter().map(|group| &group.members))?,
            run,
            best,
            outputs,
            as_new: as_new.transpose()?,
        })
    }

    /// Returns the run, with its least mean deviance and the epochs until that.
    fn run_epochs<B: Backend>(
        &self,
        groups: &mut [Group<B>],
        responses: &Responses,
        terms: usize,
        limits: &Limits,
    ) -> Result<(Run, (f64, usize))> {
        let outputs = self.link.centres.len();
        let held_out = (0..self.plan.members).flat_map(|member| &self.fold_of(member).held_out);
        let total_weight: f64 = held_out.map(|&row| responses.weights.row(row).sum()).sum();
        let mut ridges = vec![vec![FIRST_VARIANCE.recip(); outputs]; terms];
        let (mut run, mut best, mut leasts) = (Run::new(), (f64::INFINITY, 0), Vec::new());
        for epoch in 1.. {
            let tallies = groups.par_iter_mut().with_max_len(1).map(|group| {
                group.epoch((&self.schedule, self.plan.seed, epoch - 1), &ridges, limits)
            });
            let tallies: Vec<Tally> = tallies.collect::<Result<_>>()?;
            let deviance = tallies.iter().map(|tally| tally.deviance).sum::<f64>() / total_weight;
            if deviance < best.0 || (self.plan.epochs().is_some() && deviance.is_finite()) {
                best = (deviance, epoch);
                groups
                    .iter_mut()
                    .for_each(|group| group.members.keep_as_best());
            }
            if best.0.is_infinite() {
                return Err(Error::Numerical("the network's weights overflowed".into()));
            }
            let dispersion = match self.plan.loss {
                Loss::Squared => best.0,
                Loss::Poisson => best.0.max(1.0),
                _ => 1.0,
            };
            offsets::update_ridges(
                &mut ridges,
                tallies.iter().map(|tally| &tally.moments),
                dispersion,
            );
            leasts.push(best.0);
            let residual = self
                .plan
                .epochs()
                .map_or(self.schedule.residual(&leasts), |epochs| {
                    (epochs.min(self.schedule.epochs) - epoch) as f64
                });
            if run.record(limits, residual, residual).is_break() {
                break;
            }
        }
        Ok((run, best))
    }

    /// Each row's mean outputs over the members that left it out. A lone fold's members give all the rows.
    fn held_out_outputs<B: Backend>(
        &self,
        groups: &mut [Group<B>],
        encoded: &Encoded<B>,
    ) -> Result<Array2<f64>> {
        let (rows, outputs) = (self.indexed.table.rows(), self.link.centres.len());
        let list = |member: usize| {
            if self.plan.folds.len() == 1 {
                &self.rows[..]
            } else {
                &self.fold_of(member).held_out
            }
        };
        let predict = |group: &mut Group<B>| {
            let lists = Vec::from_iter(group.members.numbers.clone().map(list));
            Layers::outputs(
                &group.members.backend,
                encoded,
                [self.plan.width, outputs],
                &group.members.best,
                &lists,
            )
        };
        let each: Vec<_> = groups.par_iter_mut().map(predict).collect::<Result<_>>()?;
        let (mut sums, mut counts) = (
            Array2::zeros((rows, outputs)),
            Array2::<f64>::zeros((rows, 1)),
        );
        for (member, found) in each.iter().flatten().enumerate() {
            for (&row, found) in list(member).iter().zip(found.rows()) {
                sums.row_mut(row).scaled_add(1.0, &found);
                counts[[row, 0]] += 1.0;
            }
        }
        Ok(sums / counts.mapv(|count| count.max(1.0)))
    }
}
