//! The sizes of the test problems, and the numbers that each method must send for them.

/// A matrix's entry in a table of jobs, or a run of rows in a table of segments.
pub const RECORD: usize = 4;
/// A small system has a record for its solution, and one for its factorisation.
const SYSTEM: usize = 2 * RECORD;

pub const CUBE: [usize; 3] = [14, 16, 18];
/// A table's rows and columns, and the share of its cells that are missing.
pub const TABLE: [usize; 2] = [120, 16];
pub const MISSING: f64 = 0.2;
/// A study's tasks as a grid, their rows, and their features with the intercept.
pub const GRID: [usize; 2] = [8, 3];
pub const TASKS: usize = GRID[0] * GRID[1];
pub const ROWS: usize = 12 * TASKS;
pub const WIDTH: usize = 8 + 1;

pub const TUCKER_RANKS: [usize; 3] = [2; 3];
/// For each mode a Gram matrix comes down, and a change of basis and its inverse go up.
pub const BALANCING: usize = 3 * 3 * TUCKER_RANKS[0].pow(2);
pub const CP_RANK: usize = 3;
/// For each mode a prior goes up and its moments come down: a matrix and a vector over the loadings and
/// the effect.
pub const MOMENTS: usize = 3 * (CP_RANK + 1) * (CP_RANK + 2);

/// The index of a contraction: where each sum starts, and two blocks for each term.
pub fn contraction(sums: usize, terms: usize) -> usize {
    sums + 2 * terms
}

fn table_gaps() -> usize {
    (MISSING * (TABLE[0] * TABLE[1]) as f64) as usize
}

/// The set-up of `gaussian` at full rank.
pub fn mixture_set_up(clusters: usize) -> usize {
    let [rows, columns] = TABLE;
    // Each cell has its value, its place among the gaps, and the place of its variance.
    let cells = 3 * rows * columns;
    // Each gap has its column and its cell, and each row a flag and the system of its gaps.
    let gaps = 2 * table_gaps() + rows * (1 + SYSTEM);
    let start = clusters * (columns + columns * columns) + SYSTEM;
    cells + gaps + start
}

/// The set-up of `autoregressive`, whose longest lag is `reach`.
pub fn autoregression_set_up(reach: usize) -> usize {
    let [steps, series] = TABLE;
    // Each series is padded with `reach` fixed steps and `reach` unknown ones.
    let (times, unknowns) = (steps + 2 * reach, table_gaps() + reach * series);
    // Each cell has its value, its place among the unknowns, and a random sign.
    let cells = 3 * times * series;
    // Each unknown has its cell, a flag, its place in line, and two weighted times.
    let gaps = unknowns * (3 + 2 * 2);
    // Each hat has its series, its centre and two parents. A coarser one needs three gaps in a row.
    let coarse = (MISSING.powi(3) * (times * series / 2) as f64).ceil() as usize;
    let hats = 4 * (unknowns + coarse);
    // Each time has three weights. Times, coarse hats and series each have a system.
    cells + gaps + hats + 3 * times + SYSTEM * (times + coarse + series)
}

/// The set-up of least squares on the study.
pub fn design_set_up() -> usize {
    // Each row has its features, a target and a weight, and an index and a gain that gather it into its task.
    let rows = ROWS * (WIDTH + 2 + 2);
    // Each task has a run of rows and one of singular vectors. Each vector has its curvature twice, and
    // the number of its uses.
    rows + TASKS * (2 * RECORD + 3 * WIDTH)
}

/// The set-up of multi-task `tucker`.
pub fn factored_set_up() -> usize {
    // Sorted by each task column, a row has its two labels, its number, its target and its weight.
    let sorted = GRID.len() * ROWS * 5;
    // For the features' factor, each row has its number and is a run of its own.
    let singles = ROWS * (1 + RECORD);
    let labels = (GRID[0] + GRID[1]) * (RECORD + SYSTEM);
    let start = (GRID[0] + GRID[1] + WIDTH) * TUCKER_RANKS[0];
    design_set_up() + sorted + singles + labels + start
}

/// A term that is eliminated level by level: its features, a system for each level, and its contractions of
/// levels with levels, rows into levels, and levels into rows.
pub fn term_set_up(rows: usize, levels: usize, size: usize) -> usize {
    let contractions =
        contraction(levels, levels) + contraction(levels, rows) + contraction(rows, rows);
    rows * size + levels * SYSTEM + contractions
}

/// Each row of a mixed model has its `dense` columns, its targets, a weight and an offset, and is in two
/// contractions.
pub fn mixed_set_up(rows: usize, dense: usize, targets: usize) -> usize {
    rows * (dense + targets + 2) + 2 * contraction(rows, rows)
}

/// The dense unknowns and a root of their covariance come down, with two matrices for each term that is
/// eliminated. Less goes up: a prior precision for the former, and one for each of the latter.
pub fn mixed_exchange(dense: usize, terms: usize, size: usize) -> usize {
    dense + dense * dense + terms * 2 * size * size
}

/// The likelihood comes down, with each cluster's members, squares, mean and two matrices.
pub fn clustered_exchange(clusters: usize, size: usize) -> usize {
    1 + clusters * (2 + size + 2 * size * size)
}
