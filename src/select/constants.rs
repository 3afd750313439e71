//! The constants of validation, each with its reason.

// Scheduling. `benches/sensitivity.py` halves and doubles each constant from here to "Folds".

/// The multiplications that a round may always spend: about a quarter of a second, which nobody waits for.
pub const BASE_BUDGET: f64 = 4e9;
/// A round may also spend this many of the leader's trials, which is about one search of its settings.
pub const TRIALS_PER_ROUND: f64 = 6.0;
/// Tuning seldom wins back more than this share of the leader's error. An exact fit of noisy data has
/// 0.4 to win from lambda alone.
pub const TUNING_GAIN: f64 = 0.8;
/// A smaller share of the error does not pay for another trial, or for another part in a blend.
pub const LEAST_GAIN: f64 = 0.002;
/// The share of the error that a fit must gain for each factor e in its cost.
pub const COST_PENALTY: f64 = 0.002;
/// The cells of the first sample. It is small enough for a trial in a tenth of a second.
pub const SAMPLE_CELLS: f64 = 220_000.0;
/// The finalists get this many times the data of the race, so that the luck of its winner washes out.
pub const SAMPLE_GROWTH: f64 = 4.0;
/// So many independent normal errors measure an RMSE to about 1%.
pub const ENOUGH_ERRORS: f64 = 4000.0;

// Folds.

/// A fold hides this share of the observations, so that a trial has nearly the data of the final fit.
pub const HELD_OUT_SHARE: f64 = 0.1;
/// Large gaps may take a fold up to this share, of the tensor and of each slice that they are in.
pub const MOST_HELD_OUT_SHARE: f64 = 0.2;
/// A fold adds little unless this share of what it hides is new.
pub const FRESH_SHARE: f64 = 0.25;
/// The random places tried for a copy of a gap. One usually serves unless the data is mostly gaps.
pub const PLACEMENT_TRIES: usize = 8;
/// The usual number of folds in cross-validation.
pub const FOLDS: usize = 5;
/// The errors in one gap are correlated, so however many there are, they count as this many.
pub const ERRORS_PER_GAP: usize = 5;
/// A sample has about this many boxes: enough to represent the tensor, with few seams between them.
pub const SAMPLE_BOXES: f64 = 16.0;
/// The gaps that a sample may be taken around. There are many more than boxes, to find the hardest part.
pub const ANCHORS: usize = 512;
/// The memory that an observation takes in a sample and its folds.
pub const BYTES_PER_OBSERVATION: f64 = 80.0;

// Tuning.

/// The first lambda after an exact fit, over the one that would remove all the noise. Optima lie above it.
pub const FIRST_LAMBDA: f64 = 0.15;
/// The step along a path of lambdas. Within half such a step of the optimum, the error hardly moves.
pub const LAMBDA_RATIO: f64 = 2.5;
/// A ladder of ranks ends if this many more gains like the last would not reach the leader.
pub const TREND_RUNGS: i32 = 5;
/// An error below this share of the data's spread is mostly the solver's tolerance.
pub const NEARLY_EXACT: f64 = 1e-3;
/// A fit is at the noise if it leaves less than this share of its offset's error...
pub const NOISE_OVER_OFFSET: f64 = 0.3;
/// ...and its training error is over this share of its held-out error, so that it is not overfitted.
pub const NOISE_TRAINING_SHARE: f64 = 0.85;
/// A further component, or a less simple model, must gain this share to be worth reading.
pub const WORTHWHILE_GAIN: f64 = 0.004;
/// A component that makes a CP model unsound must gain this share, which no artefact does.
pub const UNSOUND_GAIN: f64 = 0.3;
/// A network is tried if `gaussian` has at most this share more error than the leader, which is about what curves
/// can gain, and there are so many rows. On fewer its gain seldom pays for its time.
pub const NEAR_THE_LEADER: f64 = 0.15;
pub const SLICES_FOR_A_NETWORK: usize = 1000;

// Weighing errors.

/// A kind of gap, a weight in a blend or a lead that is below this share changes the result little.
pub const MINOR_SHARE: f64 = 0.05;
/// The most that one gap may hold of the loss that ranks candidates, so that no one day decides.
pub const GAP_SHARE_IN_CHOOSING: f64 = 0.02;
/// The same for the expected error. It is higher, since the real gaps have strange days too.
pub const GAP_SHARE_IN_EXPECTING: f64 = 0.2;
/// Among few gaps, one may always hold as much as this many usual ones, which chance alone gives.
pub const USUAL_GAPS: f64 = 10.0;
/// A column's mean squared error is shrunk to the others' as if by this many of their errors.
pub const POOLED_ERRORS: f64 = 3.0;
/// A report lists the errors of no more columns, so that it stays readable.
pub const MOST_LISTED_COLUMNS: usize = 1000;
/// A blend's bootstrap draws this many times, over as many groups of gaps. Weights then vary by about 0.02.
pub const BOOTSTRAP_SIZE: usize = 48;
/// Separate weights that gain `z` standard errors count for `1 - this / z^2`, as in James-Stein shrinkage.
pub const SHRINKAGE_Z_SQUARED: f64 = 3.0;
/// They must also gain this share of the squared error, since they were fitted to those very errors.
pub const LEAST_SEPARATE_GAIN: f64 = 0.03;
/// A simple fill replaces a blend if it leads by this many standard errors. A wrong switch costs little.
pub const WINNING_Z: f64 = 1.7;
/// Fewer gaps, or indices along a mode, give no usable standard error.
pub const FEWEST_GAPS: usize = 4;

// Profiling the data.

/// A slice's deviation is too unsure below this many observations.
pub const FEWEST_OBSERVATIONS: f64 = 10.0;
/// Slices whose deviations differ by this factor are in separate units. In one unit they seldom do.
pub const SEPARATE_UNITS: f64 = 25.0;
/// So few slices are variables, even if they run into each other as a picture's columns do.
pub const FEW_SLICES: usize = 12;
/// Neighbours, or values a period apart, are alike if they differ by under this share of what others do.
pub const ALIKE: f64 = 0.91;
/// Related columns that stand side by side in a table do not come this close.
pub const STRONGLY_ALIKE: f64 = 0.6;
/// The standard errors by which a mode must show its order. Chance does so once in 700 modes.
pub const SIGNIFICANT_Z: f64 = 3.0;
/// A step this far from the median is uneven. Months, of 28 to 31 days, are within it.
pub const UNEVEN_STEP: f64 = 0.15;
/// The longest period sought, which is just over a week of five-minute steps.
pub const LONGEST_PERIOD: usize = 2100;
/// A period must fit this many times into its mode, or a trend could pass for it.
pub const FEWEST_CYCLES: usize = 3;
/// The differences taken in seeking a mode's periods, which is a few hundredths of a second.
pub const MOST_DIFFERENCES: usize = 20_000_000;
/// A transform is tried from this skewness on. Below it, least squares loses little.
pub const SKEWED: f64 = 0.8;
/// A transform must leave under this share of the skewness, or it is not the cure.
pub const LESS_SKEWED: f64 = 0.75;
/// Offsets and an interval's features are taken along this many modes, which covers video and volumes.
pub const MOST_MODES: usize = 3;

// Intervals.

/// A quantile is steady once this many errors lie beyond it.
pub const ERRORS_IN_A_TAIL: f64 = 50.0;
/// The scale model's terms are shrunk as if by this many usual errors, since most slices have few.
pub const SCALE_RIDGE: f64 = 20.0;
/// An error counts as at most this many times its scale there, so that an outlier cannot make a step diverge.
pub const LARGEST_RATIO: f64 = 8.0;
/// The scale model has settled by this many sweeps, and the quantiles correct what is left.
pub const SCALE_SWEEPS: usize = 8;

// Multi-task models.

/// A round's multiplications. Paths on five folds cost more than a completion's trials.
pub const TASK_BUDGET: f64 = 7.5e10;
/// For a large table, those for each of its numbers: so that the budget grows as a fit does.
pub const TASK_BUDGET_PER_NUMBER: f64 = 5e4;
/// A search's cost is predicted only to about this factor, so it is cut short no sooner.
pub const COST_UNCERTAINTY: f64 = 2.0;
/// Models often differ by under 1%, which takes this many held-out rows to see.
pub const ENOUGH_ROWS: usize = 20_000;
/// A grid of tasks or designs with under this share filled is nearly empty, and with it empty is incomplete.
pub const SPARSE_SHARE: f64 = 0.1;
/// Fewer tasks cannot show clusters that each have a covariance.
pub const TASKS_TO_CLUSTER: usize = 30;
/// A path's error can dip twice, so only a rise of this share ends it before its least length.
pub const CLEAR_RISE: f64 = 0.1;
/// A fit under another loss than the squared one costs about this many least-squares fits.
pub const NEWTON_STEPS: f64 = 8.0;
/// With fewer rows a network cannot show a gain, and `auto` does not train one.
pub const ROWS_FOR_A_NETWORK: usize = 60;
