//! The flags of `complete`, and the library settings that they stand for.

use std::path::{Path, PathBuf};

use anyhow::Result;
use modefold::internal::folded;
use modefold::table::Every;
use modefold::{Completion, CompletionParams, Effort};

use super::settings::Model;
use crate::common::{Common, Solver, one_of, parse_fraction};
use crate::files::frame_format::{FrameRange, Size};
use crate::files::kind::Kind;
use crate::files::table::Table;
use crate::kinds::Kinds;
use crate::progress::Progress;
use crate::sides::Sides;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// A .npy array (NaN is missing), a table, an image or a video
    pub input: PathBuf,
    /// A .npy array, a .csv table, an image or a video, by extension
    #[arg(short, long)]
    pub output: PathBuf,
    /// A .npy array or an image, non-zero where an entry is observed; finite entries under it are scored
    #[arg(long, value_name = "FILE")]
    pub mask: Option<PathBuf>,
    /// A .npy array or an image, non-zero where an entry is missing; what lies under it is never scored
    #[arg(long, value_name = "FILE")]
    pub holes: Option<PathBuf>,
    /// Hide all but this share at random, and score on the rest
    #[arg(long, value_name = "FRACTION", value_parser = parse_fraction)]
    pub keep: Option<f64>,
    /// Write the fitted value in observed cells too
    #[arg(long)]
    pub denoise: bool,
    /// Write the sparse errors of a robust fit here, which it implies; with --repair, list what was replaced
    #[arg(long, value_name = "FILE")]
    pub outliers: Option<PathBuf>,
    /// Bound each fill at this level, such as 0.9: as the columns lower and upper of a table of
    /// cells, or else in NAME.lower.EXT and NAME.upper.EXT
    #[arg(long, value_name = "LEVEL", value_parser = parse_fraction)]
    pub interval: Option<f64>,
    /// Cells to leave missing: non-zero in a .npy array or an image, or for a table, rows of another
    #[arg(long, value_name = "FILE", conflicts_with = "at")]
    pub never: Option<PathBuf>,
    /// Write the weights and each mode's loadings in this folder: of one least-squares cp, or of tucker
    #[arg(long, value_name = "DIR")]
    pub factors: Option<PathBuf>,
    #[arg(long, help = format!("The budget of auto: {}", one_of(Effort::ALL)))]
    effort: Option<Effort>,

    /// The columns whose labels are the tensor's modes, or none [default: inferred]
    #[arg(
        long,
        value_name = "COLS",
        value_delimiter = ',',
        help_heading = "Tables"
    )]
    pub index: Vec<String>,
    /// The columns to fill [default: all]; one, with --index, makes it a table of cells
    #[arg(long, value_name = "COLS", help_heading = "Tables")]
    pub value: Option<String>,
    /// The column of time, several that make one, or none [default: inferred]
    #[arg(long, value_name = "COLS", help_heading = "Tables")]
    pub time: Option<String>,
    /// The step of time, such as 15min or 1mo; absent times are added. With one --value, a step that
    /// divides a day makes the modes day and slot
    #[arg(long, value_name = "INTERVAL", help_heading = "Tables")]
    pub every: Option<String>,
    /// Leave missing each gap that is longer than so many steps, or than a duration such as 6h
    #[arg(long, value_name = "LENGTH", help_heading = "Tables")]
    pub max_gap: Option<String>,
    /// Columns of numbers that are labels
    #[arg(
        long,
        value_name = "COLS",
        value_delimiter = ',',
        help_heading = "Tables"
    )]
    pub categorical: Vec<String>,
    #[command(flatten)]
    pub kinds: Kinds,
    #[command(flatten)]
    pub sides: Sides,
    /// Write only these rows, with their prediction; scored if they have the value column
    #[arg(long, value_name = "CELLS.csv", conflicts_with_all = ["outliers", "keep"], help_heading = "Tables")]
    pub at: Option<PathBuf>,
    /// Replace spikes and stuck readings too, and leave all others as they were typed
    #[arg(long, conflicts_with_all = ["at", "denoise", "robust"], help_heading = "Tables")]
    pub repair: bool,
    /// Also write this many random completions, for multiple imputation, as NAME.1.EXT and on
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u16).range(1..=1000), conflicts_with_all = ["at", "denoise", "robust"], help_heading = "Tables")]
    pub imputations: Option<u16>,
    /// Save a model for `predict`: one that fills other tables of these columns, or with --at, a Tucker or CP model
    #[arg(long, value_name = "MODEL", help_heading = "Tables")]
    pub save: Option<PathBuf>,

    /// The frames to read, counted from 0, without B
    #[arg(long, value_name = "A..B", help_heading = "Video")]
    pub frames: Option<FrameRange>,
    /// Scale the frames to this size
    #[arg(long, value_name = "WxH", help_heading = "Video")]
    pub size: Option<Size>,
    /// The frames solved at once [default: 48, fewer for large frames]
    #[arg(long, value_name = "FRAMES", value_parser = clap::value_parser!(u32).range(2..), help_heading = "Video")]
    pub window: Option<u32>,

    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    pub solver: Solver,
}

/// One name may have a comma in it.
fn split_names<'a>(names: Option<&'a str>, table: &Table) -> Result<Vec<&'a str>> {
    Ok(match names {
        Some(name) if table.find(name)?.is_some() => vec![name],
        names => names
            .into_iter()
            .flat_map(|names| names.split(','))
            .collect(),
    })
}

impl Arguments {
    /// Each flag that suits only some inputs: its name, whether it was given, and those inputs.
    pub fn input_flags(&self) -> [(&'static str, bool, &'static [Kind]); 19] {
        let (table, video) = (&[Kind::Table][..], &[Kind::Video][..]);
        let tensors = &[Kind::Npy, Kind::Image, Kind::Video][..];
        [
            ("--index", !self.index.is_empty(), table),
            ("--value", self.value.is_some(), table),
            ("--time", self.time.is_some(), table),
            ("--every", self.every.is_some(), table),
            ("--max-gap", self.max_gap.is_some(), table),
            ("--side", !self.sides.is_empty(), table),
            ("--repair", self.repair, table),
            ("--imputations", self.imputations.is_some(), table),
            (
                "--save without --at",
                self.save.is_some() && self.at.is_none(),
                table,
            ),
            ("--categorical", !self.categorical.is_empty(), table),
            (
                "--kind with a column",
                self.kinds.named().next().is_some(),
                table,
            ),
            ("--at", self.at.is_some(), &[Kind::Table, Kind::Npy]),
            (
                "--folds with a column",
                self.solver.folds.is_some() && self.solver.fold_count().is_none(),
                table,
            ),
            (
                "--factors",
                self.factors.is_some(),
                &[Kind::Table, Kind::Npy, Kind::Image],
            ),
            ("--mask", self.mask.is_some(), tensors),
            ("--holes", self.holes.is_some(), tensors),
            ("--frames", self.frames.is_some(), video),
            ("--size", self.size.is_some(), video),
            ("--window", self.window.is_some(), video),
        ]
    }

    /// The columns that `--value` names.
    pub fn values(&self, table: &Table) -> Result<Vec<&str>> {
        split_names(self.value.as_deref(), table)
    }

    /// The columns that `--time` names.
    pub fn times(&self, table: &Table) -> Result<Vec<&str>> {
        split_names(self.time.as_deref(), table)
    }

    /// Whether this is the column of a table of cells, whose kind can only be real.
    fn is_only_value(&self, name: &str) -> bool {
        let is_real = self
            .kinds
            .named()
            .all(|named| named.1 == modefold::Kind::Real);
        is_real
            && self
                .value
                .as_deref()
                .is_some_and(|value| folded(value) == folded(name))
    }

    /// Whether the table has a column for each variable, and not a row for each cell.
    pub fn is_wide(&self, table: &Table) -> Result<bool> {
        let has_cells = match (&self.times(table)?[..], &self.every, &self.index[..]) {
            (.., [name]) if name.eq_ignore_ascii_case("none") && table.find(name)?.is_none() => {
                false
            }
            ([], None, index) => !index.is_empty(),
            ([_], Some(every), _) => every.parse::<Every>()?.divides_day(),
            _ => false,
        };
        let has_kind = self
            .kinds
            .named()
            .any(|named| named.1 != modefold::Kind::Real);
        let needs_columns =
            self.repair || self.imputations.is_some() || (self.save.is_some() && self.at.is_none());
        Ok(!has_cells || has_kind || needs_columns || self.values(table)?.len() != 1)
    }

    /// `modes` are the mode names that flags may use. `range` is the range of an integer input type.
    pub fn params(&self, modes: &[&str], range: Option<[f64; 2]>) -> Result<CompletionParams> {
        let mut params = self.model.over(self.solver.earlier_params()?, modes)?;
        params.robust |= self.outliers.is_some() && !self.repair;
        params.bounds = params
            .bounds
            .or(range.filter(|_| params.at_least.or(params.at_most).is_none()));
        Ok(params)
    }

    pub fn completion(
        &self,
        common: &Common,
        params: CompletionParams,
    ) -> Result<(Completion, Progress)> {
        let (control, progress) = common.control(&self.solver)?;
        let mut completion = Completion::new()
            .params(params)
            .denoise(self.denoise)
            .repair(self.repair)
            .real(
                self.kinds.are_all_real()
                    || self.kinds.named().any(|(name, _)| self.is_only_value(name)),
            )
            .factors(self.factors.is_some());
        if let Some(count) = self.imputations {
            completion = completion.imputations(count.into());
        }
        if let Some(level) = self.interval {
            completion = completion.interval(level);
        }
        Ok((
            completion
                .effort(self.effort.unwrap_or_default())
                .control(control),
            progress,
        ))
    }

    /// The paths of all input files.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let others = [
            &self.mask,
            &self.holes,
            &self.solver.params,
            &self.never,
            &self.at,
        ];
        [&self.input]
            .into_iter()
            .chain(others.into_iter().flatten())
            .chain(self.sides.paths())
    }

    /// The paths of the output files that flags name.
    pub fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        let others = [&self.outliers, &self.save, &self.solver.report];
        [&self.output]
            .into_iter()
            .chain(others.into_iter().flatten())
    }

    /// The paths for the completed tensor and, if they were asked for, its outliers.
    pub fn tensor_paths(&self) -> impl Iterator<Item = &Path> {
        [&self.output]
            .into_iter()
            .chain(&self.outliers)
            .map(PathBuf::as_path)
    }

    /// Whether the job gives factors or a model's predictions.
    pub fn wants_model(&self) -> bool {
        self.at.is_some() || self.factors.is_some()
    }

    /// The paths for an interval's lower and upper bounds. A table of cells needs none.
    pub fn interval_paths(&self, is_wide: bool) -> Vec<PathBuf> {
        let apart = self.interval.is_some()
            && (is_wide || !matches!(Kind::of(&self.output), Ok(Kind::Table)));
        ["lower", "upper"]
            .into_iter()
            .filter(|_| apart)
            .map(|end| beside(&self.output, end))
            .collect()
    }

    pub fn imputation_paths(&self) -> Vec<PathBuf> {
        (1..=self.imputations.unwrap_or(0))
            .map(|number| beside(&self.output, number))
            .collect()
    }
}

/// `NAME.infix.EXT`, for the `path` `NAME.EXT`.
pub fn beside(path: &Path, infix: impl std::fmt::Display) -> PathBuf {
    path.with_extension(format!(
        "{infix}.{}",
        path.extension().unwrap_or_default().display()
    ))
}
