//! What each feature does in a model that has a network, as text and as charts.

use anyhow::Result;
use modefold::{Curve, Model};

use crate::page::{BarChart, Chart, Mark, Page, Series};
use crate::summary::{self, number};

fn importances(model: &Model, count: usize) -> Vec<(String, f64)> {
    let effects = model.effects().iter().take(count);
    effects
        .map(|effect| (effect.feature.clone(), effect.importance))
        .collect()
}

fn curves(model: &Model) -> impl Iterator<Item = (&str, &Curve)> {
    model
        .effects()
        .iter()
        .filter_map(|effect| Some((effect.feature.as_str(), effect.curve.as_ref()?)))
}

pub fn text(model: &Model, count: usize) -> String {
    if model.effects().is_empty() {
        return String::new();
    }
    let shares = Vec::from_iter(
        importances(model, count)
            .iter()
            .map(|(name, share)| format!("{name} {:.1}%", 100.0 * share)),
    );
    let mut text = format!(
        "\nImportance, as the share of the predictions' variance that depends on each feature:\n  {}\n\nThe mean prediction along the strongest:\n",
        shares.join(", ")
    );
    for (name, curve) in curves(model) {
        let value = |value: &String| {
            value
                .parse()
                .ok()
                .filter(|_| value.len() > 8)
                .map_or_else(|| value.clone(), number)
        };
        let mut rows = vec![Vec::from_iter(
            [format!("  {name}")]
                .into_iter()
                .chain(curve.values.iter().map(value)),
        )];
        for (output, means) in &curve.means {
            rows.push(
                [format!("    {output}")]
                    .into_iter()
                    .chain(means.iter().copied().map(number))
                    .collect(),
            );
        }
        text += &summary::table(&rows);
    }
    if !model.report().params.blend.is_empty() {
        text += "\nThe rest describes the linear part of the blend.\n";
    }
    text
}

pub fn draw(page: &mut Page, model: &Model, count: usize) -> Result<()> {
    if !model.effects().is_empty() {
        page.bars(&BarChart {
            title: "Importance: the share of the predictions' variance",
            bars: importances(model, count),
        });
    }
    for (name, curve) in curves(model) {
        if curve.positions.is_empty() {
            for (output, means) in curve.means.iter().take(1) {
                let bars = curve
                    .values
                    .iter()
                    .cloned()
                    .zip(means.iter().copied())
                    .collect();
                page.bars(&BarChart {
                    title: &format!("Mean prediction of {output}, by {name}"),
                    bars,
                });
            }
            continue;
        }
        let series = curve.means.iter().map(|(output, means)| Series {
            name: output.clone(),
            points: curve
                .positions
                .iter()
                .copied()
                .zip(means.iter().copied())
                .collect(),
            mark: Mark::Line,
        });
        page.chart(&Chart {
            title: &format!("Mean prediction along {name}"),
            x_label: name,
            y_label: "prediction",
            log_x: false,
            log_y: false,
            series: series.collect(),
        })?;
    }
    Ok(())
}
