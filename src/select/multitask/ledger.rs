//! What the validators of one job write down: the work that they do, and the best trial's errors.

use std::cell::{Cell, RefCell};

use crate::data::Loss;
use crate::select::Job;

/// The multiplications that `auto` may spend at least, and for each number in the table.
const LEAST_BUDGET: f64 = 1.5e11;
const BUDGET_FOR_A_NUMBER: f64 = 1e5;
/// A candidate that runs this far past the budget is cut short.
const OVERDRAFT: f64 = 1.5;

/// One held-out row and target.
#[derive(Clone, Copy)]
pub(super) struct Scored {
    pub target: usize,
    pub weight: f64,
    pub loss: f64,
    /// A number's error, or a count's over the root of its mean.
    pub residual: f64,
}

/// In the same order for every candidate.
#[derive(Clone, Default)]
pub(super) struct Scores(pub Vec<Scored>);

impl Scores {
    pub fn mean(&self, of: impl Fn(usize, &Scored) -> f64) -> f64 {
        let terms = self
            .0
            .iter()
            .enumerate()
            .map(|(at, own)| own.weight * of(at, own));
        terms.sum::<f64>() / self.0.iter().map(|own| own.weight).sum::<f64>()
    }

    /// In the loss's metric.
    pub fn error(&self, loss: Loss) -> f64 {
        match self.mean(|_, own| own.loss) {
            mean if mean.is_nan() => f64::INFINITY,
            mean if loss == Loss::Squared => mean.sqrt(),
            mean => mean,
        }
    }

    /// How far the other's mean loss is below this one's, and that gain's standard error.
    pub fn gain_of(&self, other: &Self) -> [f64; 2] {
        let difference = |at: usize| self.0[at].loss - other.0[at].loss;
        let gain = self.mean(|at, _| difference(at));
        let total: f64 = self.0.iter().map(|own| own.weight).sum();
        [
            gain,
            self.mean(|at, own| own.weight / total * (difference(at) - gain).powi(2))
                .sqrt(),
        ]
    }
}

pub(super) struct Ledger<'a> {
    pub job: &'a Job,
    /// Multiplications, so that a seed gives one answer on every machine.
    pub budget: f64,
    spent: Cell<f64>,
    /// Where the candidate in hand is cut short.
    limit: Cell<f64>,
    best: RefCell<Option<(f64, Scores)>>,
}

impl<'a> Ledger<'a> {
    pub fn new(job: &'a Job, numbers: f64) -> Self {
        Self {
            budget: job.effort.factor() * LEAST_BUDGET.max(BUDGET_FOR_A_NUMBER * numbers),
            spent: Cell::new(0.0),
            limit: Cell::new(f64::INFINITY),
            best: RefCell::new(None),
            job,
        }
    }

    pub fn spent(&self) -> f64 {
        self.spent.get()
    }

    pub fn charge(&self, work: f64) {
        self.spent.set(self.spent() + work);
        self.job.watch.advance(self.spent() / self.budget);
    }

    /// Begins a candidate that was granted `allowance`.
    pub fn begin(&self, allowance: f64) {
        self.limit.set(self.spent() + OVERDRAFT * allowance);
        self.best.take();
    }

    /// Whether the candidate has a result, and should make do with it.
    pub fn is_exhausted(&self) -> bool {
        self.spent() > self.limit.get() && self.best.borrow().is_some()
    }

    pub fn offer(&self, criterion: f64, scores: Scores) {
        let mut best = self.best.borrow_mut();
        if best
            .as_ref()
            .is_none_or(|best| criterion < best.0 || best.0.is_nan())
        {
            *best = Some((criterion, scores));
        }
    }

    /// Of the candidate's best trial.
    pub fn take_scores(&self) -> Scores {
        self.best.take().unwrap_or_default().1
    }
}
