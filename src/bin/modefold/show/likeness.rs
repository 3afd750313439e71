//! Which tasks are alike.

use anyhow::Result;
use modefold::{Model, TaskWeights};
use ndarray::Array2;

use crate::page::{Chart, Mark, Page, Series};

const NEIGHBOURS: usize = 3;
const MAX_POINTS: usize = 1500;

pub struct Likeness<'a> {
    tasks: &'a [TaskWeights],
    positions: Array2<f64>,
}

impl<'a> Likeness<'a> {
    /// Returns `None` if there are under three tasks, or all have the same weights.
    pub fn of(model: &Model, tasks: &'a [TaskWeights]) -> Result<Option<Self>> {
        let positions = model.positions()?;
        let differ = tasks
            .iter()
            .any(|task| (task.intercept, &task.weights) != (tasks[0].intercept, &tasks[0].weights));
        Ok((tasks.len() > 2 && differ).then_some(Self { tasks, positions }))
    }

    /// Lists each of the first `count` tasks with its nearest neighbours.
    pub fn neighbours(&self, count: usize) -> Vec<Vec<String>> {
        let name = |task: usize| self.tasks[task].labels.join("/");
        let row = |task: usize| {
            let distance = |other: usize| {
                (&self.positions.row(other) - &self.positions.row(task))
                    .pow2()
                    .sum()
            };
            let mut others: Vec<(f64, usize)> = (0..self.tasks.len())
                .filter(|&other| other != task)
                .map(|other| (distance(other), other))
                .collect();
            others.sort_by(|a, b| a.0.total_cmp(&b.0));
            let nearest: Vec<String> = others
                .iter()
                .take(NEIGHBOURS)
                .map(|other| name(other.1))
                .collect();
            vec![name(task), nearest.join(", ")]
        };
        (0..count.min(self.tasks.len())).map(row).collect()
    }

    pub fn draw(&self, page: &mut Page, listed: usize) -> Result<()> {
        page.table(
            "Tasks that are alike",
            &["task", "nearest"],
            &self.neighbours(listed),
            None,
        );
        let cluster = |cluster: usize| {
            let members = (0..self.tasks.len()).step_by(self.tasks.len().div_ceil(MAX_POINTS));
            let members = members.filter(|&task| self.tasks[task].cluster.unwrap_or(0) == cluster);
            Series {
                name: self.tasks[0]
                    .cluster
                    .map_or("tasks".into(), |_| format!("cluster {cluster}")),
                points: members
                    .map(|task| {
                        (
                            self.positions[[task, 0]],
                            self.positions.get([task, 1]).copied().unwrap_or(0.0),
                        )
                    })
                    .collect(),
                mark: Mark::Points,
            }
        };
        page.chart(&Chart {
            title: "The tasks, by their weights",
            x_label: "first principal component",
            y_label: "second principal component",
            series: (0..self.tasks[0].memberships.as_ref().map_or(1, Vec::len))
                .map(cluster)
                .collect(),
            ..Chart::default()
        })
    }
}
