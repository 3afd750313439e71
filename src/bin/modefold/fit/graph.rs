//! The table that `--graph` names.

use anyhow::{Result, ensure};
use modefold::Tasks;

use crate::files::table::Table;

/// Adds the graph's edges, from the columns `source`, `target` and `weight`, or the first three.
pub fn add_edges(mut examples: Tasks, graph: &Table) -> Result<Tasks> {
    let positional: Vec<usize> = graph.columns().collect();
    ensure!(
        positional.len() >= 2,
        "{}: a graph needs the columns source and target",
        graph.place(0, positional[0])
    );
    let (ends, weight) = match (
        graph.find("source")?,
        graph.find("target")?,
        graph.find("weight")?,
    ) {
        (Some(source), Some(target), Some(weight)) => ([source, target], Some(weight)),
        (Some(source), Some(target), None) => (
            [source, target],
            positional
                .iter()
                .copied()
                .find(|column| ![source, target].contains(column)),
        ),
        // If `weight` is one of the first two columns, an endpoint's is absent, and this fails.
        (.., Some(weight)) if positional[..2].contains(&weight) => (
            [graph.column("source")?, graph.column("target")?],
            Some(weight),
        ),
        _ => ([positional[0], positional[1]], positional.get(2).copied()),
    };
    let weights = weight.map(|column| graph.numbers(column)).transpose()?;
    for (row, (source, target)) in graph
        .labels(ends[0])?
        .zip(graph.labels(ends[1])?)
        .enumerate()
    {
        let strength = weights.as_ref().map_or(1.0, |weights| weights[row]);
        ensure!(
            strength >= 0.0,
            "{}: an edge's weight must be a number, 0 or more",
            graph.place(row, weight.unwrap_or(ends[0]))
        );
        examples = examples.edge(source, target, strength);
    }
    Ok(examples)
}
