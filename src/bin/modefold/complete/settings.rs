//! The flags of `complete` that are the model's settings.

use anyhow::{Result, bail};
use modefold::{Center, CompletionParams, Penalty, Transform};

use crate::common::{listed, one_of};
use crate::usage::Usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Model (what is left out is chosen by validation)")]
pub struct Model {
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
    /// The components of cp, or the factors that columns or series share, for gaussian and autoregressive
    #[arg(long)]
    rank: Option<usize>,
    /// Allow no negative loading: one least-squares fit of cp
    #[arg(long)]
    nonnegative: bool,
    /// The draws that cp averages, or 0 for one least-squares fit [default: 200, or down to 50 if they are dear]
    #[arg(long, conflicts_with_all = ["nonnegative", "factors"])]
    draws: Option<usize>,
    /// Whether the draws of cp follow which cells each label was observed in
    #[arg(long, value_name = "BOOL")]
    pattern: Option<bool>,
    /// The Gaussians in the mixture of gaussian
    #[arg(long)]
    clusters: Option<usize>,
    /// The steps back that a series depends on, for autoregressive
    #[arg(long, value_delimiter = ',')]
    lags: Option<Vec<usize>>,
    /// A patch's usual size along each ordered mode, for patches
    #[arg(long, value_delimiter = ',', value_name = "SIZES")]
    patch: Option<Vec<usize>>,
    /// The sweeps of patches [default: by --effort]
    #[arg(long)]
    sweeps: Option<usize>,
    /// The units in each hidden layer of network
    #[arg(long)]
    width: Option<usize>,
    /// The networks that are averaged
    #[arg(long)]
    members: Option<usize>,
    /// The mode of time, for autoregressive and network
    #[arg(long, value_name = "MODE")]
    time_mode: Option<String>,
    /// A mode whose slices are independent and follow one model, for those two
    #[arg(long, value_name = "MODE")]
    subject_mode: Option<String>,
    /// Clip the result, or one column's fills; an end may be inf or -inf. It may be repeated [default:
    /// an integer type's range, and under auto 0 where no observation is negative]
    #[arg(long, value_name = "[COL=]LO,HI", allow_hyphen_values = true)]
    bounds: Vec<String>,
}

impl Model {
    /// Overrides `params` with the flags that were given. Flags may use the names in `modes`.
    pub fn over(&self, mut params: CompletionParams, modes: &[&str]) -> Result<CompletionParams> {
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
        let one = |text: &Option<String>| text.as_ref().map(mode).transpose();
        let list = |texts: &Option<Vec<String>>| {
            texts
                .as_ref()
                .map(|texts| texts.iter().map(mode).collect::<Result<Vec<usize>>>())
                .transpose()
        };
        params.penalty = self.penalty.unwrap_or(params.penalty);
        params.lambda = self.lambda.or(params.lambda);
        params.alpha = self.alpha.or(params.alpha);
        params.theta = self.theta.or(params.theta);
        params.ranks = self.ranks.clone().or(params.ranks);
        params.robust |= self.robust;
        params.mu = self.mu.or(params.mu);
        params.center = self.center.or(params.center);
        params.shrinkage = self.shrinkage.or(params.shrinkage);
        params.mode_weights = self.mode_weights.clone().or(params.mode_weights);
        params.slice_modes = list(&self.slice_modes)?
            .map(|modes| pair("--slice-modes", modes))
            .transpose()?
            .or(params.slice_modes);
        params.ordered_modes = list(&self.ordered_modes)?.or(params.ordered_modes);
        params.stiffness = self.stiffness.clone().or(params.stiffness);
        params.tension = self.tension.or(params.tension);
        if let Some(period) = &self.period {
            let [along, length] = pair("--period", period.clone())?;
            let whole = |_| {
                Usage(format!(
                    "the length of --period is {length:?}, but must be a whole number"
                ))
            };
            params.period = Some([mode(&along)?, length.trim().parse().map_err(whole)?]);
        }
        let scale_by = one(&self.scale_by)?;
        if scale_by.is_some_and(|given| params.scale_by != Some(given)) {
            (params.scale_by, params.bounds_by) = (scale_by, None);
            (params.transforms, params.slice_weights) = Default::default();
        }
        if self.transform.is_some() {
            params.transforms.clear();
        }
        params.transform = self.transform.or(params.transform);
        params.rank = self.rank.or(params.rank);
        params.nonnegative = self.nonnegative.then_some(true).or(params.nonnegative);
        params.draws = self.draws.or(params.draws);
        params.pattern = self.pattern.or(params.pattern);
        params.clusters = self.clusters.or(params.clusters);
        params.lags = self.lags.clone().or(params.lags);
        params.patch = self.patch.clone().or(params.patch);
        params.sweeps = self.sweeps.or(params.sweeps);
        params.width = self.width.or(params.width);
        params.members = self.members.or(params.members);
        params.time_mode = one(&self.time_mode)?.or(params.time_mode);
        params.subject_mode = one(&self.subject_mode)?.or(params.subject_mode);
        self.set_bounds(&mut params)?;
        Ok(params)
    }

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
