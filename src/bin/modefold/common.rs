//! The flags that subcommands share, and how they report.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use modefold::internal::Draft;
use modefold::table::{Cells, parse_number};
use modefold::{Control, Device, Precision};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files::notices;
use crate::files::table::Table;
use crate::progress::Progress;
use crate::usage::Usage;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DeviceChoice {
    Auto,
    Cpu,
    Gpu,
    GpuOnly,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Where to run; auto takes a hardware GPU when that is quicker, and gpu-only sends it even small trials
    #[arg(
        long,
        global = true,
        env = "MODEFOLD_DEVICE",
        default_value = "auto",
        ignore_case = true
    )]
    pub device: DeviceChoice,
    /// Run on the adapter whose name contains this
    #[arg(long, global = true, value_name = "NAME")]
    pub adapter: Option<String>,
    #[arg(long, global = true, help = listed(Precision::ALL) + " [default: f32, but f64 for fit on the CPU]")]
    pub precision: Option<Precision>,
    /// CPU threads [default: all]
    #[arg(long, global = true, value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub threads: Option<u16>,
    /// The seed of masks and folds
    #[arg(long, global = true, default_value_t = 0)]
    pub seed: u64,
    /// Print one JSON object, and nothing else, on stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// Show no progress bar
    #[arg(long, global = true)]
    pub quiet: bool,
    /// Further spellings of a missing value, such as -999
    #[arg(
        long,
        global = true,
        value_delimiter = ',',
        allow_hyphen_values = true,
        value_name = "TEXT"
    )]
    pub na: Vec<String>,
    /// The sheet to read from a workbook [default: the active one]
    #[arg(long, global = true, value_name = "NAME")]
    pub sheet: Option<String>,
    /// Write text to a CSV as it is, even if a spreadsheet would run it as a formula
    #[arg(long, global = true)]
    pub verbatim: bool,
}

impl Common {
    pub fn device(&self) -> Result<Device> {
        Ok(match (self.device, &self.adapter) {
            (DeviceChoice::Cpu, Some(_)) => {
                bail!(Usage("--adapter names a GPU, but the device is cpu".into()))
            }
            (DeviceChoice::GpuOnly, name) => {
                Device::named(name.as_deref().unwrap_or_default())?.only()
            }
            (_, Some(name)) => Device::named(name)?,
            (DeviceChoice::Auto, None) => Device::auto(),
            (DeviceChoice::Cpu, None) => Device::cpu(),
            (DeviceChoice::Gpu, None) => Device::gpu()?,
        })
    }

    /// Returns the library's run settings, and the progress bar that their observer updates.
    pub fn control(&self, solver: &Solver) -> Result<(Control, Progress)> {
        let progress = Progress::start(self.quiet, solver.tol)?;
        let mut control = Control::default().observer(progress.observer());
        control.device = self.device()?;
        control.precision = self.precision;
        control.tol = solver.tol;
        control.max_iter = solver.max_iter;
        control.folds = solver.fold_count();
        control.seed = self.seed;
        Ok((control, progress))
    }

    pub fn table(&self, path: &Path) -> Result<Table> {
        Ok(self.table_with_text(path)?.0)
    }

    pub fn table_with_text(&self, path: &Path) -> Result<(Table, Vec<u8>)> {
        Table::read(path, self.sheet.as_deref(), &self.na)
    }

    /// Returns the `--na` values that are numbers, which mark missing entries in an array.
    pub fn missing_numbers(&self) -> Vec<f64> {
        self.na
            .iter()
            .filter_map(|text| parse_number(text.trim()))
            .collect()
    }

    /// Publishes the run's files. Then prints the report's warnings, and the report as JSON or else `text`.
    pub fn print(&self, report: &Value, text: &str) -> Result<()> {
        Draft::publish_held(&[])?;
        let mut report = report.clone();
        warn(&mut report, notices::take());
        for warning in report["warnings"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            tell(format_args!("warning: {warning}"));
        }
        let output = if self.json {
            report.to_string()
        } else {
            text.trim_end().into()
        };
        match writeln!(std::io::stdout(), "{output}") {
            // A reader such as `head` may close the pipe early, which is not an error.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            outcome => Ok(outcome?),
        }
    }
}

/// The flags of subcommands that validate and iterate.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Solver")]
pub struct Solver {
    /// The bound on both relative residuals
    #[arg(long)]
    pub tol: Option<f64>,
    /// The cap on iterations
    #[arg(long)]
    pub max_iter: Option<usize>,
    /// The number of validation folds, or a column that names each row's
    #[arg(long, value_name = "K|COL")]
    pub folds: Option<String>,
    /// Reuse the settings in an earlier JSON report, and skip validation
    #[arg(long, value_name = "REPORT.json")]
    pub params: Option<PathBuf>,
    /// Write a self-contained page of pictures
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

impl Solver {
    pub fn fold_count(&self) -> Option<usize> {
        self.folds.as_ref()?.parse().ok()
    }

    /// The column that `--folds` names, and a number for each row's fold.
    pub fn fold_column(&self, table: &Table) -> Result<Option<(usize, Vec<usize>)>> {
        let Some(name) = self.folds.as_ref().filter(|_| self.fold_count().is_none()) else {
            return Ok(None);
        };
        let column = table.column(name)?;
        let folds = Cells::new(&[table.label_column(column, None)?])?;
        Ok(Some((column, folds.indices().column(0).to_vec())))
    }

    /// Reads the settings from the `--params` file, or returns the defaults if there is none.
    pub fn earlier_params<P: DeserializeOwned + Default>(&self) -> Result<P> {
        let Some(path) = &self.params else {
            return Ok(P::default());
        };
        let read = || -> Result<P> {
            let mut report: Value =
                serde_json::from_str(&encoding_rs::UTF_8.decode(&std::fs::read(path)?).0)?;
            Ok(serde_json::from_value(
                report.get_mut("params").map(Value::take).unwrap_or(report),
            )?)
        };
        read().with_context(|| format!("cannot take settings from {}", path.display()))
    }
}

/// Writes a line to stderr. Unlike `eprintln`, it does not panic if no one is listening.
pub fn tell(line: impl Display) {
    writeln!(std::io::stderr(), "{line}").ok();
}

pub fn parse_fraction(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|fraction| *fraction > 0.0 && *fraction < 1.0)
        .ok_or("expected a number above 0 and below 1".into())
}

/// Draws `count` flags, each true with probability `fraction`. Each `stream` is independent.
pub fn draw(seed: u64, stream: u64, fraction: f64, count: usize) -> impl Iterator<Item = bool> {
    use rand::{RngExt, SeedableRng};
    let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(stream | 1 << 63);
    (0..count).map(move |_| random.random::<f32>() < fraction as f32)
}

/// Help for a flag that takes one of the library's `choices`.
pub fn one_of<T: Display + Default + PartialEq>(choices: &[T]) -> String {
    let name = |choice: &T| match *choice == T::default() {
        true => format!("{choice} (the default)"),
        false => choice.to_string(),
    };
    listed(&choices.iter().map(name).collect::<Vec<_>>())
}

/// Joins the choices as `a, b or c`.
pub fn listed(choices: &[impl Display]) -> String {
    let mut names: Vec<String> = choices.iter().map(ToString::to_string).collect();
    let last = names.pop().unwrap_or_default();
    format!("{} or {last}", names.join(", "))
}

/// Adds to a report's warnings.
pub fn warn(report: &mut Value, warnings: impl IntoIterator<Item = String>) {
    add_to(report, "warnings", warnings);
}

/// Adds to a report's notes.
pub fn note(report: &mut Value, notes: impl IntoIterator<Item = String>) {
    add_to(report, "notes", notes);
}

fn add_to(report: &mut Value, key: &str, lines: impl IntoIterator<Item = String>) {
    for line in lines {
        match &mut report[key] {
            Value::Array(list) => list.push(line.into()),
            absent => *absent = [line].into(),
        }
    }
}
