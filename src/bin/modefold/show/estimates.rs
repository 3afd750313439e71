//! What `mixed` and `clustered` estimate, as tables for the terminal and the page.

use modefold::{Model, TaskWeights, Variance};

use super::features;
use crate::page::{BarChart, IntervalChart, Page};
use crate::summary::{self, number};

/// A 95% interval extends this many standard errors to each side.
const Z_95: f64 = 1.96;
const SHARED_SHOWN: usize = 40;
const VARYING_SHOWN: usize = 8;
/// The page draws intervals for this many features, and this many tasks at evenly spaced ranks.
const FEATURES_DRAWN: usize = 3;
const TASKS_DRAWN: usize = 30;

struct Listing {
    title: &'static str,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

fn qualified(name: &str, [target, class]: [&Option<String>; 2]) -> String {
    let parts: Vec<&str> = target
        .iter()
        .chain(class)
        .map(String::as_str)
        .chain([name])
        .collect();
    parts.join(": ")
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn shared(model: &Model) -> Listing {
    let mut weights: Vec<_> = model.shared().into_iter().enumerate().collect();
    let is_cut = weights.len() > SHARED_SHOWN;
    weights.sort_by(|a, b| {
        (b.1.weight / b.1.error)
            .abs()
            .total_cmp(&(a.1.weight / a.1.error).abs())
    });
    weights.truncate(SHARED_SHOWN);
    weights.sort_by_key(|&(at, _)| at);
    let row = |(_, shared): (usize, modefold::SharedWeight)| {
        let [low, high] = [shared.lower, shared.upper].map(number);
        vec![
            qualified(&shared.feature, [&shared.target, &shared.class]),
            number(shared.weight),
            number(shared.error),
            format!("{low} to {high}"),
        ]
    };
    Listing {
        title: if is_cut {
            "The clearest shared weights"
        } else {
            "Shared weights"
        },
        header: &["feature", "weight", "error", "95% interval"],
        rows: weights.into_iter().map(row).collect(),
    }
}

/// Splits each target's variance, after the shared weights, among the task columns and the noise.
fn shares(variances: &[Variance]) -> Vec<(String, f64)> {
    let of_target = |group: &[Variance]| {
        let once = group
            .iter()
            .filter(|variance| variance.class == group[0].class);
        let mut shares: Vec<_> = once
            .map(|variance| (variance.task.join(" x "), variance.share))
            .collect();
        shares.push((
            "noise".into(),
            1.0 - shares.iter().map(|share| share.1).sum::<f64>(),
        ));
        let named = shares
            .into_iter()
            .map(|(name, share)| (qualified(&name, [&group[0].target, &None]), share));
        named.collect::<Vec<_>>()
    };
    variances
        .chunk_by(|a, b| a.target == b.target)
        .flat_map(of_target)
        .collect()
}

/// The intercept, and the features whose spread between tasks moves predictions most.
fn varying(model: &Model, variances: &[Variance]) -> Listing {
    let (names, strengths) = (model.features(), features::spreads(model));
    let strength = |feature: &String| {
        names
            .iter()
            .position(|name| name == feature)
            .map_or(f64::INFINITY, |at| strengths[at])
    };
    let of_column = |variance: &Variance| {
        let mut order: Vec<usize> = (0..variance.features.len()).collect();
        order.sort_by(|&a, &b| {
            strength(&variance.features[b]).total_cmp(&strength(&variance.features[a]))
        });
        order.truncate(VARYING_SHOWN);
        let row = |(rank, &at): (usize, &usize)| {
            let correlations = order[..rank]
                .iter()
                .map(|&other| format!("{:5.2}", variance.correlation[at][other]));
            let column = qualified(
                &variance.task.join(" x "),
                [&variance.target, &variance.class],
            );
            vec![
                column,
                variance.features[at].clone(),
                number(variance.covariance[at][at].sqrt()),
                Vec::from_iter(correlations).join(" "),
            ]
        };
        order.iter().enumerate().map(row).collect::<Vec<_>>()
    };
    let has_slopes = variances.iter().any(|variance| variance.features.len() > 1);
    let header = &["by", "feature", "deviation", "correlation with those above"]
        [..3 + usize::from(has_slopes)];
    // Classes that are fitted in turn share their covariances, so the first stands for all.
    let is_repeat = |variance: &Variance| {
        let first = variances
            .iter()
            .find(|first| (&first.target, &first.task) == (&variance.target, &variance.task));
        first.is_some_and(|first| {
            first.class != variance.class && first.covariance == variance.covariance
        })
    };
    let rows = variances
        .iter()
        .filter(|variance| !is_repeat(variance))
        .flat_map(of_column)
        .map(|row| row[..header.len()].to_vec());
    Listing {
        title: "What varies",
        header,
        rows: rows.collect(),
    }
}

fn clusters(model: &Model, tasks: &[TaskWeights]) -> Listing {
    let (names, targets) = (model.features(), model.targets());
    let of_target = |(target, name): (usize, &&str)| {
        let row = |(at, cluster): (usize, modefold::Cluster)| {
            let is_member = |task: &&TaskWeights| {
                task.cluster == Some(at)
                    && (targets.len() == 1 || task.labels.last().is_some_and(|label| label == name))
            };
            let members: Vec<String> = tasks
                .iter()
                .filter(is_member)
                .take(4)
                .map(|task| task.labels.join("/"))
                .collect();
            let weights = format!(
                "intercept {}, {}",
                number(cluster.intercept),
                features::list(&names, &cluster.weights, 3)
            );
            vec![
                at.to_string(),
                percent(cluster.share),
                weights,
                members.join(", "),
            ]
        };
        model
            .clusters(target)
            .into_iter()
            .enumerate()
            .map(row)
            .collect::<Vec<_>>()
    };
    Listing {
        title: "Clusters",
        header: &["cluster", "share", "mean weights", "first tasks"],
        rows: targets.iter().enumerate().flat_map(of_target).collect(),
    }
}

fn listings(
    model: &Model,
    variances: &[Variance],
    tasks: &[TaskWeights],
) -> impl Iterator<Item = Listing> + use<> {
    [
        shared(model),
        varying(model, variances),
        clusters(model, tasks),
    ]
    .into_iter()
    .filter(|listing| !listing.rows.is_empty())
}

pub fn text(model: &Model, tasks: &[TaskWeights]) -> String {
    let (variances, mut text) = (model.variances(), String::new());
    for Listing {
        title,
        header,
        rows,
    } in listings(model, &variances, tasks)
    {
        let header = header.iter().map(|&name| name.into()).collect();
        let table = summary::table(&[vec![header], rows].concat());
        text += &format!("\n{title}:\n");
        text.extend(table.lines().map(|line| format!("  {line}\n")));
    }
    if !variances.is_empty() {
        let shares: Vec<String> = shares(&variances)
            .iter()
            .map(|(name, share)| format!("{name} {}", percent(*share)))
            .collect();
        text += &format!(
            "\nShares of the variance that the shared weights leave:\n  {}\n",
            shares.join(", ")
        );
    }
    let noises: Vec<String> = (0..)
        .map_while(|target| model.noise(target))
        .map(number)
        .collect();
    if !noises.is_empty() {
        text += &format!("\nDeviation of the noise: {}\n", noises.join(", "));
    }
    text
}

pub fn draw(page: &mut Page, model: &Model, tasks: &[TaskWeights]) {
    let (variances, names, spreads) = (
        model.variances(),
        model.features(),
        features::spreads(model),
    );
    for Listing {
        title,
        header,
        rows,
    } in listings(model, &variances, tasks)
    {
        page.table(title, header, &rows, None);
    }
    if variances.is_empty() {
        return;
    }
    page.bars(&BarChart {
        title: "Shares of the variance that the shared weights leave",
        bars: shares(&variances),
    });
    let mut varying: Vec<usize> = (0..names.len()).filter(|&at| spreads[at] > 0.0).collect();
    varying.sort_by(|&a, &b| spreads[b].total_cmp(&spreads[a]));
    for feature in [None]
        .into_iter()
        .chain(varying.into_iter().take(FEATURES_DRAWN).map(Some))
    {
        let line = |task: &TaskWeights| {
            let error = task.errors.as_ref()?[feature.map_or(0, |at| at + 1)];
            Some((
                task.labels.join("/"),
                feature.map_or(task.intercept, |at| task.weights[at]),
                Z_95 * error,
            ))
        };
        let mut lines: Vec<_> = tasks.iter().filter_map(line).collect();
        lines.sort_by(|a, b| b.1.total_cmp(&a.1));
        let drawn = TASKS_DRAWN.min(lines.len());
        let title = format!(
            "{} in {drawn} of {} tasks, with 95% intervals",
            feature.map_or("The intercept", |at| &names[at]),
            lines.len()
        );
        let at_rank = |step: usize| lines[step * (lines.len() - 1) / (drawn - 1).max(1)].clone();
        page.intervals(&IntervalChart {
            title: &title,
            lines: (0..drawn).map(at_rank).collect(),
        });
    }
}
