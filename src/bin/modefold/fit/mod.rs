//! `modefold fit`.

mod columns;
mod graph;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use modefold::internal::Term;
use modefold::{
    Effort, Kernel, Likelihood, Loss, Model, MultiTask, MultiTaskParams, Regularizer, Weighting,
};
use serde_json::{Value, json};

use crate::common::{Common, Solver, draw, listed, note, one_of, parse_fraction};
use crate::examples::Missing;
use crate::files::atomic::check_outputs;
use crate::files::table::Table;
use crate::kinds::Kinds;
use crate::{show, summary};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// A table with a row for each example
    table: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// The columns that name a row's task; several index a tensor of tasks
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    task: Vec<String>,
    /// The columns to predict; several are tasks that share their rows
    #[arg(long, value_name = "COLS", value_delimiter = ',', required = true)]
    target: Vec<String>,
    /// The features: columns, products a:b, powers a^2, or a*b for a, b and a:b [default: all other columns]
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    features: Vec<String>,
    /// Features to read as categories, as text columns always are
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    categorical: Vec<String>,
    #[command(flatten)]
    kinds: Kinds,
    /// A column of row weights: under mixed, a number's precision, or else a count of like rows
    #[arg(long, value_name = "COL")]
    weight: Option<String>,
    /// For poisson: a column of the time, area or population that each count was taken over
    #[arg(long, value_name = "COL")]
    exposure: Option<String>,
    /// For logistic: a column of the trials out of which the target counts successes
    #[arg(long, value_name = "COL")]
    trials: Option<String>,
    #[arg(long, help = format!("How much auto may spend on choosing: {} [default: normal]", listed(Effort::ALL)))]
    effort: Option<Effort>,
    /// A two-valued column, constant within a task, for orthogonal
    #[arg(long, value_name = "COL")]
    group: Option<String>,
    /// A table of source, target and weight, for graph
    #[arg(long, value_name = "EDGES.csv")]
    graph: Option<PathBuf>,
    /// What to do with a blank feature
    #[arg(long, value_enum, default_value_t)]
    missing: Missing,
    /// Keep this share of the rows out of fitting and validation, and score on them
    #[arg(long, value_name = "FRACTION", value_parser = parse_fraction)]
    holdout: Option<f64>,
    /// Fit each of these lambdas, starting from the last, and write MODEL.1, MODEL.2 and so on
    #[arg(long, value_name = "LAMBDAS", value_delimiter = ',', conflicts_with_all = ["lambda", "report"])]
    path: Vec<f64>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    solver: Solver,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model (what is left out is cross-validated)")]
struct Settings {
    #[arg(long, help = one_of(Regularizer::ALL))]
    model: Option<Regularizer>,
    #[arg(long, help = one_of(Loss::ALL))]
    loss: Option<Loss>,
    /// The penalty's weight
    #[arg(long)]
    lambda: Option<f64>,
    /// For mean: 1 is ridge, and 0 is pooled
    #[arg(long)]
    beta: Option<f64>,
    /// The second weight of graph, mean-trace and orthogonal
    #[arg(long)]
    gamma: Option<f64>,
    /// The radius of envelope, or of the codes of dictionary
    #[arg(long)]
    alpha: Option<f64>,
    /// The weight on the overlap of the groups of orthogonal
    #[arg(long)]
    rho: Option<f64>,
    /// For tucker: a rank for each task column, for the targets if several, and for the features
    #[arg(long, value_delimiter = ',')]
    ranks: Option<Vec<usize>>,
    /// The size of dictionary
    #[arg(long)]
    atoms: Option<usize>,
    #[arg(long, help = listed(Kernel::ALL) + ", for ridge, pooled, mean and graph")]
    kernel: Option<Kernel>,
    /// The Gaussian kernel's width
    #[arg(long)]
    bandwidth: Option<f64>,
    /// The polynomial kernel's degree
    #[arg(long)]
    degree: Option<u32>,
    /// For mixed: the features whose weights vary by task, as intercepts always do [default: all may]
    #[arg(long, value_name = "COLS|none", value_delimiter = ',')]
    varying: Option<Vec<String>>,
    /// For mixed: give the combination of all task columns effects too [default: if --varying is left out]
    #[arg(long)]
    combined: bool,
    /// For mixed: let counts vary by more than their mean [default: if --varying is left out]
    #[arg(long)]
    overdispersed: bool,
    /// For mixed: reml, or ml to compare models whose features differ [default: reml for a regression]
    #[arg(long, value_name = "reml|ml")]
    likelihood: Option<Likelihood>,
    /// For mixed and clustered: draw covariances to spherical ones, as if by this many more tasks
    #[arg(long)]
    nu: Option<f64>,
    /// For mixed: draw them to diagonal ones instead
    #[arg(long, value_name = "true|false")]
    diagonal: Option<bool>,
    /// For clustered: the number of clusters
    #[arg(long, value_name = "K")]
    clusters: Option<usize>,
    /// For network: the units in each hidden layer [default: 128]
    #[arg(long)]
    width: Option<usize>,
    /// For network: the networks that are averaged [default: 5]
    #[arg(long)]
    members: Option<usize>,
    /// What counts equally in a penalised model: tasks or rows [default: tasks; under auto, rows]
    #[arg(long)]
    weighting: Option<Weighting>,
    /// One task for each value of the first task column, the others as indicators
    #[arg(long)]
    flat: bool,
    /// No intercepts, scaling or shared mean: the bare objective
    #[arg(long)]
    raw: bool,
}

/// A feature as it was typed, with the table's spelling of each column.
fn term(table: &Table, text: &str) -> Result<Term> {
    if !text.contains([':', '*', '^']) {
        table.column(text)?;
    }
    let find = |name: &str| Some(table.name(table.find(name).ok()??).to_owned());
    Ok(Term::parse(text, find)?)
}

impl Arguments {
    fn params(&self, table: &Table) -> Result<MultiTaskParams> {
        let (given, mut params) = (
            &self.settings,
            self.solver.earlier_params::<MultiTaskParams>()?,
        );
        params.model = given.model.unwrap_or(params.model);
        params.loss = given.loss.unwrap_or(params.loss);
        params.lambda = given.lambda.or(params.lambda);
        params.beta = given.beta.or(params.beta);
        params.gamma = given.gamma.or(params.gamma);
        params.alpha = given.alpha.or(params.alpha);
        params.rho = given.rho.or(params.rho);
        params.ranks = given.ranks.clone().or(params.ranks);
        params.atoms = given.atoms.or(params.atoms);
        params.kernel = given.kernel.or(params.kernel);
        params.bandwidth = given.bandwidth.or(params.bandwidth);
        params.degree = given.degree.or(params.degree);
        params.likelihood = given.likelihood.or(params.likelihood);
        params.nu = given.nu.or(params.nu);
        params.diagonal = given.diagonal.or(params.diagonal);
        params.clusters = given.clusters.or(params.clusters);
        params.width = given.width.or(params.width);
        params.members = given.members.or(params.members);
        params.weighting = given.weighting.or(params.weighting);
        params.combined = given.combined.then_some(true).or(params.combined);
        params.overdispersed = given.overdispersed.then_some(true).or(params.overdispersed);
        params.varying = match given.varying.as_deref() {
            None => params.varying,
            Some([only]) if only.eq_ignore_ascii_case("none") && table.find(only)?.is_none() => {
                Some(Vec::new())
            }
            Some(names) => Some(
                names
                    .iter()
                    .map(|name| Ok(term(table, name)?.to_string()))
                    .collect::<Result<_>>()?,
            ),
        };
        params.flat |= given.flat;
        params.raw |= given.raw;
        Ok(params)
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let destinations = match arguments.path.len() {
        0 => vec![arguments.output.clone()],
        count => (1..=count)
            .map(|number| arguments.output.with_added_extension(number.to_string()))
            .collect(),
    };
    check_outputs(
        destinations.iter().chain(&arguments.solver.report),
        [&arguments.table]
            .into_iter()
            .chain(&arguments.graph)
            .chain(&arguments.solver.params),
    )?;
    let table = common.table(&arguments.table)?;
    let (params, columns) = (arguments.params(&table)?, arguments.columns(&table)?);
    columns.check_targets(&table, params.loss)?;
    let features = columns.features(&table, arguments.missing, None)?;
    let mut held = draw(
        common.seed,
        0,
        arguments.holdout.unwrap_or(0.0),
        features.rows.len(),
    );
    let (held_out, kept): (Vec<usize>, Vec<usize>) = features
        .rows
        .iter()
        .partition(|_| held.next() == Some(true));
    let mut examples = columns.examples(&table, &features, &kept, params.loss)?;
    if let Some(path) = &arguments.graph {
        examples = graph::add_edges(examples, &common.table(path)?)?;
    }
    let held_out = (!held_out.is_empty())
        .then(|| columns.examples(&table, &features, &held_out, params.loss))
        .transpose()?;
    let unused = |flag: &str, given: bool, used_by: Regularizer| {
        (given && ![Regularizer::Auto, used_by].contains(&params.model))
            .then(|| format!("{flag} has no effect on the model {}", params.model))
    };
    let warnings = [
        features.warning(&table),
        unused("--graph", arguments.graph.is_some(), Regularizer::Graph),
        unused(
            "--group",
            arguments.group.is_some(),
            Regularizer::Orthogonal,
        ),
        (arguments.holdout.is_some() && held_out.is_none())
            .then(|| "--holdout drew no rows, so there is no score".into()),
    ];
    let warnings: Vec<String> = columns
        .label_warnings(&table)?
        .into_iter()
        .chain(warnings.into_iter().flatten())
        .collect();
    drop((table, features));

    let models = {
        let (control, _progress) = common.control(&arguments.solver)?;
        let builder = MultiTask::new()
            .params(params)
            .control(control)
            .effort(arguments.effort.unwrap_or_default());
        match &arguments.path[..] {
            [] => vec![builder.fit(&examples)?],
            lambdas => builder.fit_path(&examples, lambdas)?,
        }
    };
    let deliver = |model: &Model, path: &Path| -> Result<Value> {
        let (mut report, mut warnings) = (
            serde_json::to_value(model.report())?,
            [&model.report().warnings[..], &warnings].concat(),
        );
        if let Some(held_out) = &held_out {
            let predictions = model.predict(held_out)?;
            report["score"] = serde_json::to_value(predictions.score())?;
            warnings.extend_from_slice(predictions.warnings());
        }
        report["warnings"] = warnings.into();
        let has_landmarks = model
            .report()
            .params
            .kernel
            .is_some_and(|kernel| kernel != Kernel::Linear);
        note(
            &mut report,
            has_landmarks.then(|| {
                "the model file holds the features of training rows, which its kernel needs".into()
            }),
        );
        model
            .save(path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(report)
    };
    if arguments.path.is_empty() {
        let report = deliver(&models[0], &arguments.output)?;
        if let Some(path) = &arguments.solver.report {
            show::write_page(&models[0], &report, path)?;
        }
        return common.print(&report, &summary::text(&report));
    }
    let reports = models
        .iter()
        .zip(&destinations)
        .map(|(model, path)| deliver(model, path))
        .collect::<Result<Vec<Value>>>()?;
    let warnings: Vec<&Value> = reports
        .iter()
        .filter_map(|report| report["warnings"].as_array())
        .flatten()
        .collect();
    let mut last = reports[reports.len() - 1].clone();
    (last["warnings"], last["path"]) = (json!(warnings), json!(reports));
    common.print(
        &last,
        &reports
            .iter()
            .map(summary::text)
            .collect::<Vec<_>>()
            .join("\n"),
    )
}
