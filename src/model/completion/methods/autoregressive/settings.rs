//! The first values of the settings, and the others to try.

use crate::data::Role;
use crate::model::completion::{CompletionParams, CompletionRecipe, Structure, TensorSurvey};
use crate::model::{Climb, Ladder};

/// The lags at which series depend on each other. At any later lag, each depends only on its own past.
pub(super) const LAGS: [usize; 3] = [1, 2, 3];
const LONG_LAGS: [usize; 7] = [1, 2, 3, 4, 6, 8, 12];
/// Time must be this many times as long as a lag that is tried.
const ROOM: usize = 3;
/// With fewer times, one lag may be all that can be learned.
const FEW_TIMES: usize = 500;
/// With more cells, fewer sets of lags are worth a fit each.
const FEW_CELLS: usize = 100_000;
/// Up to this many series, each may depend on all the others. More series share a few factors.
const MOST_IN_FULL: usize = 100;
const USUALLY_IN_FULL: usize = 16;
/// Ranks are tried upwards while the error falls, up to the size of the smallest group after a split.
const RANKS: [usize; 9] = [1, 2, 4, 8, 16, 32, 64, 128, LARGEST_GROUP / 2];
const TIMES_FOR_A_RANK: usize = 40;
/// More series are cut into groups of neighbours, each with a model of its own.
const LARGEST_GROUP: usize = 512;

pub(super) struct Size {
    pub series: usize,
    pub steps: usize,
    /// Stretches of time that are independent, and follow one model.
    pub subjects: usize,
    pub lags: Vec<usize>,
    pub rank: usize,
}

impl Size {
    pub fn of(params: &CompletionParams, shape: &[usize]) -> Self {
        let len = |mode: Option<usize>| mode.map_or(1, |mode| shape[mode]);
        let (steps, subjects) = (len(params.time_mode), len(params.subject_mode));
        let series = (shape.iter().product::<usize>() / steps / subjects).max(1);
        Self {
            series,
            steps,
            subjects,
            lags: params.lags.clone().unwrap_or(vec![1]),
            rank: params.rank.unwrap_or(1).min(series),
        }
    }

    pub fn times(&self) -> usize {
        self.steps * self.subjects
    }

    pub fn reach(&self) -> usize {
        self.lags.last().copied().unwrap_or(1)
    }

    /// The number of series in a group.
    pub fn group(&self) -> usize {
        self.series.div_ceil(self.series.div_ceil(LARGEST_GROUP))
    }

    /// How many of the first lags are shared.
    pub fn shared_lags(&self) -> usize {
        self.lags
            .iter()
            .filter(|lag| LAGS.contains(lag))
            .count()
            .max(1)
    }

    fn fitting(&self, lags: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut lags: Vec<usize> = lags
            .into_iter()
            .filter(|&lag| lag == 1 || (lag > 1 && ROOM * lag <= self.steps))
            .collect();
        lags.sort_unstable();
        lags.dedup();
        lags
    }

    fn usual_rank(&self) -> usize {
        let most = (self.times() / TIMES_FOR_A_RANK).clamp(1, USUALLY_IN_FULL);
        if self.series <= most {
            self.series
        } else {
            1 << most.ilog2()
        }
    }
}

/// The mode that was named, or else the longest of those that seem most like time.
pub fn time_mode(given: &CompletionParams, data: &Structure) -> usize {
    let standing = |&mode: &usize| {
        let is_named = matches!(data.axes[mode].role, Role::Time { .. });
        (
            is_named,
            data.ordered.contains(&mode),
            data.axes[mode].coordinates.is_some(),
            data.shape[mode],
            std::cmp::Reverse(mode),
        )
    };
    let free = (0..data.shape.len()).filter(|&mode| Some(mode) != given.subject_mode);
    given.time_mode.or(free.max_by_key(standing)).unwrap_or(0)
}

pub(super) fn start(params: &mut CompletionParams, data: &Structure) {
    let time = time_mode(params, data);
    params.time_mode = Some(time);
    let size = Size::of(params, data.shape);
    // More series than times cannot each be learned, so they are pooled.
    if params.lags.is_none() && params.subject_mode.is_none() && size.series > size.steps {
        let others = (0..data.shape.len()).filter(|&mode| mode != time);
        params.subject_mode = others.max_by_key(|&mode| data.shape[mode]);
    }
    let size = Size::of(params, data.shape);
    params.lags.get_or_insert(size.fitting(LAGS));
    params.rank.get_or_insert(size.usual_rank());
}

type Rungs = Option<Ladder<CompletionParams>>;

pub(super) fn subject_modes(recipe: &CompletionRecipe, survey: &TensorSurvey) -> Rungs {
    let shape = &survey.shape;
    let others =
        (0..shape.len()).filter(|&mode| Some(mode) != recipe.params.time_mode && shape[mode] > 1);
    let size = Size::of(&recipe.params, shape);
    // Long series have no need of pooling.
    let modes = others.map(Some).chain([None]).filter(|mode| match mode {
        Some(_) => shape.len() > 2 || size.steps < FEW_TIMES,
        None => size.series * size.subjects <= 2 * size.steps,
    });
    Ladder::of(recipe, Climb::Every, modes, |recipe, mode| {
        recipe.params.subject_mode = mode
    })
}

/// Tries periodic offsets in time. A longer period is tried if the shorter one lowers the error.
pub(super) fn profiles(recipe: &CompletionRecipe, survey: &TensorSurvey) -> Rungs {
    let time = recipe
        .params
        .time_mode
        .filter(|_| recipe.params.period.is_none())?;
    let periods = survey
        .periods
        .iter()
        .copied()
        .filter(|period| period[0] == time);
    let climb = Climb::Outwards {
        first: 0,
        patience: 1,
    };
    Ladder::of(
        recipe,
        climb,
        [None].into_iter().chain(periods.map(Some)),
        |recipe, period| recipe.params.period = period,
    )
}

/// Tries an offset for each subject, or for each time.
pub(super) fn levels(recipe: &CompletionRecipe, _: &TensorSurvey) -> Rungs {
    let params = &recipe.params;
    let modes = [
        params.time_mode?,
        params.subject_mode.filter(|_| params.period.is_none())?,
    ];
    Ladder::of(recipe, Climb::Every, modes, |recipe, mode| {
        recipe.params.period = Some([mode, 1])
    })
}

pub(super) fn lags(recipe: &CompletionRecipe, survey: &TensorSurvey) -> Rungs {
    let size = Size::of(&recipe.params, &survey.shape);
    let periods = survey
        .periods
        .iter()
        .filter(|period| Some(period[0]) == recipe.params.time_mode);
    let seasonal: Vec<usize> = periods
        .flat_map(|&[_, period]| period - 1..=period + 1)
        .collect();
    let is_short = size.times() < FEW_TIMES;
    let sets = [
        (vec![1], is_short),
        ([&[1], &seasonal[..]].concat(), is_short),
        (
            LONG_LAGS.into(),
            seasonal.is_empty() || size.series * size.times() < FEW_CELLS,
        ),
        ([&LONG_LAGS[..], &seasonal].concat(), true),
    ];
    let mut sets: Vec<_> = sets
        .into_iter()
        .filter(|set| set.1)
        .map(|set| size.fitting(set.0))
        .collect();
    sets.dedup();
    Ladder::of(recipe, Climb::Every, sets, |recipe, lags| {
        recipe.params.lags = Some(lags)
    })
}

pub(super) fn ranks(recipe: &CompletionRecipe, survey: &TensorSurvey) -> Rungs {
    let size = Size::of(&recipe.params, &survey.shape);
    let all = Some(size.series).filter(|&series| series <= MOST_IN_FULL);
    let few = RANKS
        .into_iter()
        .filter(|&rank| 3 * rank <= 2 * size.series);
    let mut ranks: Vec<usize> = few.chain(all).chain([size.rank]).collect();
    ranks.sort_unstable();
    ranks.dedup();
    let first = ranks.partition_point(|&rank| rank < size.rank);
    Ladder::of(
        recipe,
        Climb::Outwards { first, patience: 1 },
        ranks,
        |recipe, rank| recipe.params.rank = Some(rank),
    )
}
