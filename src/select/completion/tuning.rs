//! The steps by which a method's settings are tuned, each from its best trial so far.

use std::collections::VecDeque;

use super::evaluation::Evaluator;
use super::portfolio::is_baseline;
use super::preprocessing::{Offsets, Preprocessor};
use super::standings::Record;
use crate::error::Result;
use crate::model::completion::{
    CompletionParams, CompletionRecipe, Penalty, Preprocessing, TensorSurvey, outlier_weights,
};
use crate::model::{Amount, Family};
use crate::select::constants::{
    BASE_BUDGET, FIRST_LAMBDA, LAMBDA_RATIO, LEAST_GAIN, MINOR_SHARE, NEARLY_EXACT,
    TRIALS_PER_ROUND, TUNING_GAIN,
};
use crate::select::halving::{Contest, Step};
use crate::select::search::Search;

const RECORDED: &str = "tuning starts from a trial";

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    /// Those that change the fit most, such as ranks and lags.
    Structure,
    Lambda,
    Offset,
    /// The method's other ladders, and a robust fit's mu.
    Others,
    Transform,
    Scaling,
    /// A lambda between the best two. It gains too little to be worth a share of a budget.
    FineLambda,
}

/// The settings that belong to a recipe's probe, and then those of its later steps.
fn schedule(
    recipe: &CompletionRecipe,
    has_rivals: bool,
    is_in_rows: bool,
) -> (Vec<Setting>, VecDeque<Setting>) {
    use Setting::*;
    let probe = match recipe.params.penalty {
        // A named method is ranked against no other, and its later steps cover every setting.
        _ if !has_rivals => vec![],
        // Every other method is judged against a baseline's best.
        penalty if is_baseline(penalty) => vec![Offset, Lambda, Others],
        _ if !recipe.method().depends_on_size() || recipe.lambda.is_zero() => vec![],
        // A factored model's first rank says nothing of what it can do, and its ridge hides an exact fit.
        _ => vec![Structure, Lambda],
    };
    // An exact fit follows the noise, which hides what other settings do.
    let first = match recipe.lambda.is_zero() {
        true => [Lambda, Structure],
        false => [Structure, Lambda],
    };
    let rest = [Offset, Others, Transform, Scaling, FineLambda];
    // Between a table's columns, a transform straightens what clusters could only bend to, at less cost.
    let early = is_in_rows.then_some(Transform);
    (probe, early.into_iter().chain(first).chain(rest).collect())
}

struct Entrant {
    starter: CompletionRecipe,
    /// `None` before its probe.
    pending: Option<VecDeque<Setting>>,
}

pub(super) struct Tuner<'a, 'b> {
    evaluator: &'b mut Evaluator<'a>,
    given: &'b CompletionParams,
    /// Only `auto` has one, and only `auto` has a budget.
    preprocessor: Option<Preprocessor>,
    offsets: Offsets,
    survey: TensorSurvey,
    entrants: Vec<Entrant>,
    too_costly: Vec<Penalty>,
}

impl<'a, 'b> Tuner<'a, 'b> {
    /// Scores the offsets first, since every starter takes its scale and shrinkage from the best.
    pub fn new(
        evaluator: &'b mut Evaluator<'a>,
        given: &'b CompletionParams,
        preprocessor: Option<Preprocessor>,
        starters: &[CompletionRecipe],
    ) -> Result<Self> {
        let offsets = Offsets::search(evaluator, given, preprocessor.as_ref(), &starters[0])?;
        let entrant = |starter| Entrant {
            starter: offsets.start(starter),
            pending: None,
        };
        Ok(Self {
            entrants: starters.iter().map(entrant).collect(),
            survey: evaluator.survey(true),
            evaluator,
            given,
            preprocessor,
            offsets,
            too_costly: Vec::new(),
        })
    }

    /// Names the methods whose probes did not fit the budget.
    pub fn note(&self) -> Option<String> {
        let names: Vec<String> = self.too_costly.iter().map(Penalty::to_string).collect();
        let names = (!names.is_empty()).then(|| names.join(", "))?;
        Some(format!("not tried, as too costly for this effort: {names}"))
    }

    fn best(&self, candidate: usize) -> Option<&Record> {
        let penalty = self.entrants[candidate].starter.params.penalty;
        self.evaluator.standings.best_of(penalty)
    }

    /// Returns whether its cost counts. The baselines and the first other method must run at any cost.
    fn probe(&mut self, candidate: usize, share: f64) -> Result<bool> {
        let starter = self.entrants[candidate].starter.clone();
        let rival = self
            .evaluator
            .standings
            .best(|params| !is_baseline(params.penalty));
        let is_optional = rival.is_some();
        let is_in_rows = self.evaluator.standings.study.counts.is_in_rows();
        self.evaluator
            .allow(if is_optional { share } else { f64::INFINITY });
        self.evaluator.score(&starter)?;
        if self.evaluator.has_refused {
            self.too_costly.push(starter.params.penalty);
        } else if self.best(candidate).is_none() && starter.lambda == Amount::Relative(0.0) {
            // Settings that no exact fit can meet, such as a small radius, may suit a penalised one.
            let penalised = at_lambda(&starter, FIRST_LAMBDA);
            self.evaluator.score(&penalised)?;
        }
        if !is_optional {
            // Its cost is not counted, so it may take a whole round.
            self.evaluator.allow(share.max(1.0));
            // The first real fit shows which columns can be predicted.
            if is_in_rows {
                self.evaluator.standings.reweigh();
            }
        }
        let (first, later) = schedule(&starter, self.preprocessor.is_some(), is_in_rows);
        self.entrants[candidate].pending = Some(later);
        for setting in first {
            self.tune(candidate, setting)?;
        }
        Ok(is_optional)
    }

    fn tune(&mut self, candidate: usize, setting: Setting) -> Result<()> {
        use Preprocessing::*;
        // A fit that is all but exact has only its ridge's bias left to lose.
        let can_gain =
            |best: &&Record| best.criterion() > best.floor() || setting == Setting::Lambda;
        let Some(best) = self.best(candidate).filter(can_gain) else {
            return Ok(());
        };
        let (recipe, criterion) = (best.recipe().clone(), best.criterion());
        let keeps_lambda = self.keeps_lambda(best);
        let (evaluator, given, survey) = (&mut *self.evaluator, self.given, &self.survey);
        let helps = |recipe: &CompletionRecipe, step| {
            let helpful = recipe.method().preprocessing(&recipe.params);
            helpful.contains(&step)
        };
        // If the leader seeks a transform or a scaling too, any other method tries only its choice.
        let leader = evaluator.standings.records[0].recipe();
        let penalties = [leader, &recipe].map(|recipe| recipe.params.penalty);
        let is_behind = penalties[0] != penalties[1] && !penalties.into_iter().any(is_baseline);
        let follows = |step| is_behind && helps(leader, step);
        let variants = match (setting, &self.preprocessor) {
            (Setting::Structure, _) => return climb(evaluator, given, &recipe, survey, true),
            (Setting::Others, _) => return climb(evaluator, given, &recipe, survey, false),
            (Setting::Lambda, _) if !keeps_lambda => return seek_lambda(evaluator, &recipe),
            (Setting::FineLambda, None) => Vec::from_iter(midway_lambda(evaluator, &recipe)),
            (Setting::Offset, Some(_)) if helps(&recipe, Offset) => {
                self.offsets
                    .beneath(&recipe, criterion, helps(&recipe, Uncentred))
            }
            (Setting::Transform, Some(all)) if helps(&recipe, Transform) => {
                let mut variants = all.transforms(&recipe);
                variants.retain(|variant| {
                    !follows(Transform) || variant.params.transforms == leader.params.transforms
                });
                variants
            }
            (Setting::Scaling, Some(all)) if helps(&recipe, Scaling) => {
                let mut variants = all.scalings(&recipe);
                variants.retain(|variant| {
                    !follows(Scaling) || variant.params.scale_by == leader.params.scale_by
                });
                variants
            }
            _ => Vec::new(),
        };
        evaluator.score_all(&variants)
    }

    /// A ridge on a learned covariance matters only on noisy data, where the method gains little on the
    /// baselines. Elsewhere `auto` spends no costly trial on it.
    fn keeps_lambda(&self, best: &Record) -> bool {
        let (recipe, standings) = (best.recipe(), &self.evaluator.standings);
        let baseline = standings.best(|params| is_baseline(params.penalty));
        let to_beat = baseline.map_or(0.0, Record::criterion);
        recipe.method().conditions_on_observations()
            && (1.0 + MINOR_SHARE) * best.criterion() < to_beat
            && TRIALS_PER_ROUND * self.evaluator.price(recipe)
                > standings.study.effort * BASE_BUDGET
    }
}

impl Contest for Tuner<'_, '_> {
    fn step(&mut self, candidate: usize, share: f64) -> Result<Step> {
        let share = if self.preprocessor.is_some() {
            share
        } else {
            f64::INFINITY
        };
        let before = self.evaluator.spent;
        let spent = |evaluator: &Evaluator| match share.is_finite() {
            true => (evaluator.spent - before) / evaluator.round_budget(),
            false => 0.0,
        };
        let Some(mut pending) = self.entrants[candidate].pending.clone() else {
            let counts = self.probe(candidate, share)?;
            return Ok(Step::Taken(if counts {
                spent(self.evaluator)
            } else {
                0.0
            }));
        };
        self.evaluator.fix_budget();
        // Settings with nothing to try are skipped, and those that do not fit wait for a later round.
        for _ in 0..pending.len() {
            let setting = pending.pop_front().expect("it has that many");
            self.evaluator.allow(share);
            self.tune(candidate, setting)?;
            let has_run = self.evaluator.spent > before;
            match (self.evaluator.has_refused, has_run) {
                (true, true) => pending.push_front(setting),
                (true, false) => pending.push_back(setting),
                (false, _) => {}
            }
            if has_run {
                break;
            }
        }
        let step = match (pending.is_empty(), self.evaluator.spent > before) {
            (true, _) => Step::Last(spent(self.evaluator)),
            (false, true) => Step::Taken(spent(self.evaluator)),
            (false, false) => Step::TooCostly,
        };
        self.entrants[candidate].pending = Some(pending);
        Ok(step)
    }

    fn error_ratio(&self, candidate: usize) -> f64 {
        let ratio = |best| self.evaluator.standings.error_ratio(best);
        self.best(candidate).map_or(f64::INFINITY, ratio)
    }

    fn is_unbeatable(&self, candidate: usize) -> bool {
        let standings = &self.evaluator.standings;
        let leads = |best: &Record| best.recipe() == standings.records[0].recipe();
        // A rank that the budget cut short looks like noise too.
        self.best(candidate).is_some_and(leads)
            && !self.evaluator.has_refused
            && (standings.is_at_noise() || standings.is_at_the_noise_of_ratings())
    }
}

/// On a larger sample, tunes the leader's settings whose best values grow with the data.
pub(super) fn retune_for_size(evaluator: &mut Evaluator, given: &CompletionParams) -> Result<()> {
    let leader =
        |evaluator: &Evaluator| Some(evaluator.standings.records.first()?.recipe().clone());
    evaluator.allow(if given.penalty.method().is_some() {
        f64::INFINITY
    } else {
        0.5
    });
    let survey = evaluator.survey(false);
    for structural in [true, false] {
        if let Some(recipe) = leader(evaluator).filter(|recipe| recipe.method().depends_on_size()) {
            climb(evaluator, given, &recipe, &survey, structural)?;
        }
    }
    // A sample of the hardest part asks for too much penalty, and warm steps are cheap.
    match leader(evaluator).filter(|recipe| recipe.method().resumes()) {
        Some(recipe) => seek_lambda(evaluator, &recipe),
        None => Ok(()),
    }
}

/// Climbs the ladders of the method's open settings that are `structural`, or else of the others.
fn climb(
    evaluator: &mut Evaluator,
    given: &CompletionParams,
    recipe: &CompletionRecipe,
    survey: &TensorSurvey,
    structural: bool,
) -> Result<()> {
    let standings = &evaluator.standings;
    let rival = standings.best(|params| params.penalty != recipe.params.penalty);
    let rival = rival.map_or(f64::INFINITY, Record::criterion);
    let start = standings.record_of(recipe).expect(RECORDED);
    // A method that is close to its rival may go on for its own gain, since it may join the blend.
    let rival = start.criterion().clamp(rival, (1.0 + TUNING_GAIN) * rival);
    let floor = start.floor();
    let mut search = Search::new(recipe, |rung: &CompletionRecipe| evaluator.score(rung));
    (search.rival, search.floor) = (rival, floor);
    search.best()?;
    for parameter in given.open(recipe.method().parameters()) {
        if parameter.structural == structural {
            search.tune(parameter, survey)?;
        }
    }
    if !structural && given.robust && given.mu.is_none() {
        let ladder = outlier_weights(&search.best()?.recipe);
        search.climb(ladder)?;
    }
    Ok(())
}

/// Raises lambda for as long as that gains, or else lowers it.
fn seek_lambda(evaluator: &mut Evaluator, recipe: &CompletionRecipe) -> Result<()> {
    let (Amount::Relative(multiple), Some(least)) = (recipe.lambda, recipe.method().least_lambda())
    else {
        return Ok(());
    };
    let start = evaluator.standings.record_of(recipe).expect(RECORDED);
    let (criterion, noise_share) = (start.criterion(), start.criterion() / start.offset_error);
    let path = |first: f64, ratio: f64| -> Vec<CompletionRecipe> {
        let range = least.max(first * NEARLY_EXACT)..=first / NEARLY_EXACT;
        let multiples = std::iter::successors(Some(first), |multiple| Some(multiple * ratio));
        let multiples = multiples.take_while(|multiple| range.contains(multiple));
        multiples
            .map(|multiple| at_lambda(recipe, multiple))
            .collect()
    };
    if multiple == 0.0 {
        // A multiple of 1 removes noise as large as the data, and the exact fit's error bounds the noise.
        let first = FIRST_LAMBDA * noise_share.min(1.0);
        return match noise_share > NEARLY_EXACT {
            true => evaluator.follow(&path(first, LAMBDA_RATIO), criterion),
            false => Ok(()),
        };
    }
    let larger = path(multiple * LAMBDA_RATIO, LAMBDA_RATIO);
    evaluator.follow(&larger, criterion)?;
    // Skip smaller lambdas if the larger one gained, or changed the error too little to matter.
    let first_step = evaluator.standings.record_of(&larger[0]);
    if first_step.is_some_and(|step| step.criterion() < (1.0 + LEAST_GAIN / 2.0) * criterion) {
        return Ok(());
    }
    evaluator.follow(
        &path(multiple / LAMBDA_RATIO, 1.0 / LAMBDA_RATIO),
        criterion,
    )
}

fn at_lambda(recipe: &CompletionRecipe, multiple: f64) -> CompletionRecipe {
    recipe.with(|recipe| recipe.set_lambda_multiple(multiple))
}

/// The recipe at the geometric mean of the best two positive lambdas, if the best is not the least allowed.
fn midway_lambda(evaluator: &Evaluator, recipe: &CompletionRecipe) -> Option<CompletionRecipe> {
    let tried = evaluator.standings.records.iter().map(Record::recipe);
    let mut multiples = tried.filter_map(|other| match other.lambda {
        Amount::Relative(multiple) if *other == at_lambda(recipe, multiple) => Some(multiple),
        _ => None,
    });
    let (best, second) = (multiples.next()?, multiples.find(|&other| other > 0.0)?);
    (best > recipe.method().least_lambda()?).then(|| at_lambda(recipe, (best * second).sqrt()))
}
