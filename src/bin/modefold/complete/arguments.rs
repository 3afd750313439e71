//! The flags of `complete`, and the library settings that they stand for.

use std::path::PathBuf;

use anyhow::{Result, bail};
use modefold::{Center, Completion, CompletionParams, Effort, Penalty, Transform};

use crate::common::{Common, Solver, Usage, listed, one_of, parse_fraction};
use crate::files::frame_format::Size;
use crate::files::kind::Kind;
use crate::files::table::Table;
use crate::files::video::FrameRange;
use crate::progress::Progress;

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
    /// Hide all but this share at random, and score on the rest
    #[arg(long, value_name = "FRACTION", value_parser = parse_fraction)]
    pub keep: Option<f64>,
    /// Write the fitted value in observed cells too
    #[arg(long)]
    pub denoise: bool,
    /// Write the sparse errors of a robust fit here; implies --robust
    #[arg(long, value_name = "FILE")]
    pub outliers: Option<PathBuf>,
    /// Bound each fill at this level, such as 0.9: as the columns lower and upper of a table of
    /// cells, or else in NAME.lower.EXT and NAME.upper.EXT
    #[arg(long, value_name = "LEVEL", value_parser = parse_fraction)]
    pub interval: Option<f64>,
    /// Cells to leave missing: non-zero in a .npy array or an image, or for a table, rows of another
    #[arg(long, value_name = "FILE", conflicts_with = "at")]
    pub never: Option<PathBuf>,
    #[arg(long, help = format!("The budget of auto: {}", one_of(Effort::ALL)))]
    effort: Option<Effort>,

    /// The columns whose labels are the tensor's modes
    #[arg(
        long,
        value_name = "COLS",
        value_delimiter = ',',
        help_heading = "Tables"
    )]
    pub index: Vec<String>,
    /// The columns to fill [default: all of numbers]; one, with --index, makes it a table of cells
    #[arg(long, value_name = "COLS", help_heading = "Tables")]
    pub value: Option<String>,
    /// The column of time [default: the first, if it has timestamps]
    #[arg(long, value_name = "COL", help_heading = "Tables")]
    pub time: Option<String>,
    /// The step of time, such as 15min; absent times are added. A table of cells is folded into the
    /// modes day and slot
    #[arg(long, value_name = "INTERVAL", help_heading = "Tables")]
    pub every: Option<String>,
    /// Leave missing each gap that is longer than so many steps, or than a duration such as 6h
    #[arg(long, value_name = "LENGTH", help_heading = "Tables")]
    pub max_gap: Option<String>,
    /// Columns of numbers that are labels, and so are not filled
    #[arg(
        long,
        value_name = "COLS",
        value_delimiter = ',',
        help_heading = "Tables"
    )]
    pub categorical: Vec<String>,
    /// Write only these rows, with their prediction; scored if they have the value column
    #[arg(long, value_name = "CELLS.csv", conflicts_with_all = ["outliers", "keep"], help_heading = "Tables")]
    pub at: Option<PathBuf>,
    /// Fit a Tucker model and save it for `predict`
    #[arg(long, value_name = "MODEL", requires = "at", help_heading = "Tables")]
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

#[derive(clap::Args)]
#[command(next_help_heading = "Model (what is left out is chosen by validation)")]
struct Model {
    #[arg(long, help = one_of(Penalty::ALL))]
    penalty: Option<Penalty>,
    /// The penalty's weight; 0 matches the observations exactly
    #[arg(long)]
    lambda: Option<f64>,
    /// The radius of envelope, in the data's units
    #[arg(long)]
    alpha: Option<f64>,
    /// The share of each mode's singular values that truncated spares
    #[arg(long)]
    theta: Option<f64>,
    /// The ranks of tucker, one for each mode
    #[arg(long, value_delimiter = ',')]
    ranks: Option<Vec<usize>>,
    /// Allow for observations that are wrong; implies --denoise
    #[arg(long)]
    robust: bool,
    /// The weight of a robust fit's sparse errors
    #[arg(long)]
    mu: Option<f64>,
    #[arg(long, help = format!("The offset: {}", listed(Center::ALL)))]
    center: Option<Center>,
    /// The ridge on the effects
    #[arg(long)]
    shrinkage: Option<f64>,
    /// Weights of the unfoldings, in place of 1/N
    #[arg(long, value_delimiter = ',', value_name = "WEIGHTS")]
    mode_weights: Option<Vec<f64>>,
    /// The two modes of a slice, for tubal and gradient
    #[arg(long, value_delimiter = ',', value_name = "MODES")]
    slice_modes: Option<Vec<String>>,
    /// The modes along which neighbours are alike, for gradient and smooth
    #[arg(long, value_delimiter = ',', value_name = "MODES")]
    ordered_modes: Option<Vec<String>>,
    /// The weight of each mode's second difference, for smooth
    #[arg(long, value_delimiter = ',', value_name = "WEIGHTS")]
    stiffness: Option<Vec<f64>>,
    /// The weight of smooth's first differences; high tension draws straight lines
    #[arg(long)]
    tension: Option<f64>,
    /// Add to the offset what repeats along a mode, every so many indices
    #[arg(long, value_delimiter = ',', value_name = "MODE,LENGTH")]
    period: Option<Vec<String>>,
    /// Standardise each slice of this mode, for slices in different units
    #[arg(long, value_name = "MODE")]
    scale_by: Option<String>,
    #[arg(long, help = format!("Fit on the scale {}", listed(Transform::ALL)))]
    transform: Option<Transform>,
    /// The factors that columns or series share, for gaussian and autoregressive
    #[arg(long)]
    rank: Option<usize>,
    /// The Gaussians in the mixture of gaussian
    #[arg(long)]
    clusters: Option<usize>,
    /// The steps back that a series depends on, for autoregressive
    #[arg(long, value_delimiter = ',')]
    lags: Option<Vec<usize>>,
    /// The mode of time, for autoregressive
    #[arg(long, value_name = "MODE")]
    time_mode: Option<String>,
    /// A mode whose slices are independent and follow one model, for autoregressive
    #[arg(long, value_name = "MODE")]
    subject_mode: Option<String>,
    /// Clip the result, or one column's fills; an end may be inf or -inf. It may be repeated [default:
    /// an integer type's range, and under auto 0 where no observation is negative]
    #[arg(long, value_name = "[COL=]LO,HI", allow_hyphen_values = true)]
    bounds: Vec<String>,
}

impl Model {
    fn set_bounds(&self, params: &mut CompletionParams) -> Result<()> {
        let numbers = |text: &str| {
            let ends = text.split(',').map(|end| end.trim().parse::<f64>());
            ends.collect::<Result<Vec<_>, _>>().map_err(|_| {
                Usage(format!(
                    "--bounds has {text:?}, but takes numbers, inf or -inf"
                ))
            })
        };
        let mut of_all = Vec::new();
        for text in &self.bounds {
            match text.rsplit_once('=') {
                Some((column, ends)) => {
                    let ends = pair("--bounds", numbers(ends)?)?
                        .map(|end| (!end.is_infinite()).then_some(end));
                    params.column_bounds.insert(column.trim().into(), ends);
                }
                None => of_all.extend(numbers(text)?),
            }
        }
        if !of_all.is_empty() {
            (params.bounds, params.at_least, params.at_most) =
                (Some(pair("--bounds", of_all)?), None, None);
        }
        Ok(())
    }
}

fn pair<T>(flag: &str, values: Vec<T>) -> Result<[T; 2]> {
    Ok(values
        .try_into()
        .map_err(|_| Usage(format!("{flag} takes two values, with a comma between")))?)
}

impl Arguments {
    /// Each flag that suits only some inputs: its name, whether it was given, and those inputs.
    pub fn input_flags(&self) -> [(&'static str, bool, &'static [Kind]); 12] {
        let (table, video) = (&[Kind::Table][..], &[Kind::Video][..]);
        [
            ("--index", !self.index.is_empty(), table),
            ("--value", self.value.is_some(), table),
            ("--time", self.time.is_some(), table),
            ("--every", self.every.is_some(), table),
            ("--max-gap", self.max_gap.is_some(), table),
            ("--categorical", !self.categorical.is_empty(), table),
            ("--at", self.at.is_some(), &[Kind::Table, Kind::Npy]),
            (
                "--folds with a column",
                self.solver.folds.is_some() && self.solver.fold_count().is_none(),
                table,
            ),
            (
                "--mask",
                self.mask.is_some(),
                &[Kind::Npy, Kind::Image, Kind::Video],
            ),
            ("--frames", self.frames.is_some(), video),
            ("--size", self.size.is_some(), video),
            ("--window", self.window.is_some(), video),
        ]
    }

    /// The columns that `--value` names. One name may have a comma in it.
    pub fn values(&self, table: &Table) -> Result<Vec<&str>> {
        Ok(match self.value.as_deref() {
            Some(name) if table.find(name)?.is_some() => vec![name],
            names => names
                .into_iter()
                .flat_map(|names| names.split(','))
                .collect(),
        })
    }

    /// Whether the table has a column for each variable, and not a row for each cell.
    pub fn is_wide(&self, table: &Table) -> Result<bool> {
        let has_cells = match (&self.time, &self.every) {
            (None, None) => !self.index.is_empty(),
            (time, every) => time.is_some() && every.is_some(),
        };
        Ok(!has_cells || self.values(table)?.len() != 1)
    }

    /// `modes` are the names that flags may use, and `range` is that of the input's integer type.
    pub fn params(&self, modes: &[&str], range: Option<[f64; 2]>) -> Result<CompletionParams> {
        let mode = |text: &String| match modes
            .iter()
            .position(|name| name.eq_ignore_ascii_case(text.trim()))
        {
            Some(mode) => Ok(mode),
            None => match text.trim().parse() {
                Ok(mode) => Ok(mode),
                Err(_) => bail!(Usage(format!(
                    "{text:?} is not a mode; give its number, counted from 0, or its name: {}",
                    modes.join(", ")
                ))),
            },
        };
        let list = |texts: &Option<Vec<String>>| {
            texts
                .as_ref()
                .map(|texts| texts.iter().map(mode).collect::<Result<Vec<usize>>>())
                .transpose()
        };
        let (given, mut params) = (
            &self.model,
            self.solver.earlier_params::<CompletionParams>()?,
        );
        params.penalty = given.penalty.unwrap_or(params.penalty);
        params.lambda = given.lambda.or(params.lambda);
        params.alpha = given.alpha.or(params.alpha);
        params.theta = given.theta.or(params.theta);
        params.ranks = given.ranks.clone().or(params.ranks);
        params.robust |= given.robust || self.outliers.is_some();
        params.mu = given.mu.or(params.mu);
        params.center = given.center.or(params.center);
        params.shrinkage = given.shrinkage.or(params.shrinkage);
        params.mode_weights = given.mode_weights.clone().or(params.mode_weights);
        params.slice_modes = list(&given.slice_modes)?
            .map(|modes| pair("--slice-modes", modes))
            .transpose()?
            .or(params.slice_modes);
        params.ordered_modes = list(&given.ordered_modes)?.or(params.ordered_modes);
        params.stiffness = given.stiffness.clone().or(params.stiffness);
        params.tension = given.tension.or(params.tension);
        if let Some(period) = &given.period {
            let [along, length] = pair("--period", period.clone())?;
            let whole = |_| {
                Usage(format!(
                    "the length of --period is {length:?}, but must be a whole number"
                ))
            };
            params.period = Some([mode(&along)?, length.trim().parse().map_err(whole)?]);
        }
        let scale_by = given.scale_by.as_ref().map(mode).transpose()?;
        if scale_by.is_some_and(|own| params.scale_by != Some(own)) {
            (params.scale_by, params.bounds_by) = (scale_by, None);
            (params.transforms, params.slice_weights) = Default::default();
        }
        if given.transform.is_some() {
            params.transforms.clear();
        }
        params.transform = given.transform.or(params.transform);
        params.rank = given.rank.or(params.rank);
        params.clusters = given.clusters.or(params.clusters);
        params.lags = given.lags.clone().or(params.lags);
        params.time_mode = given
            .time_mode
            .as_ref()
            .map(mode)
            .transpose()?
            .or(params.time_mode);
        params.subject_mode = given
            .subject_mode
            .as_ref()
            .map(mode)
            .transpose()?
            .or(params.subject_mode);
        given.set_bounds(&mut params)?;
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
        let mut completion = Completion::new().params(params).denoise(self.denoise);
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

    /// The files of the lower and the upper bounds, unless there are none or a table of cells holds them.
    pub fn interval_paths(&self, is_wide: bool) -> Vec<PathBuf> {
        let apart = self.interval.is_some()
            && (is_wide || !matches!(Kind::of(&self.output), Ok(Kind::Table)));
        let extension = self.output.extension().unwrap_or_default().display();
        let path = |end| self.output.with_extension(format!("{end}.{extension}"));
        ["lower", "upper"]
            .into_iter()
            .filter(|_| apart)
            .map(path)
            .collect()
    }
}
