//! `graph`: `1/T sum |w_t|^2 + gamma sum over edges A_st |w_s - w_t|^2`, which draws each task to its
//! neighbours. Evgeniou, Micchelli and Pontil 2005.
//!
//! The second sum is `tr(W' L W)`, with `L` the graph's Laplacian. Its prox, `(I + 2 t L)^-1 W`, is
//! diagonal in the eigenvectors of `L`.

use ndarray::Array2;

use crate::backend::{
    Backend, Eigen, Engine, Entrywise, Matrices, Product, Refinement, Scaling, on_engine,
};
use crate::data::Tasks;
use crate::error::{Error, Result, require_non_negative};
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{
    self, ConvexModel, DirectPenalty, Form, Sizes, Terms, quadratic,
};
use crate::model::multitask::kernel::KERNEL;
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, TaskMethod, TaskPath, TaskProblem,
    TaskRecipe, TaskSurvey,
};
use crate::model::{Climb, Ladder, Parameter, Scale, Scaled, Walk};

/// The most tasks in a graph, whose Laplacian is decomposed as a dense matrix.
const LARGEST_GRAPH: usize = 8000;
/// At its natural size, the edge term has about the curvature of the ridge.
const GAMMA: Scaled<MultiTaskParams> = Scaled {
    name: "gamma",
    given: |params| params.gamma,
    neutral: 1.0,
};
const GAMMAS: [f64; 6] = [0.1, 1.0, 10.0, 100.0, 1e3, 1e4];

/// Two tasks, and the weight between them.
type Edge = (usize, usize, f64);

fn gammas(recipe: &TaskRecipe, _: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    Ladder::of_multiples(
        recipe,
        Climb::Outwards {
            first: 1,
            patience: 1,
        },
        &GAMMA,
        GAMMAS,
    )
}

pub(super) struct GraphTasks;

impl TaskMethod for GraphTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const { &[Parameter::scaled(&GAMMA, &[gammas]), KERNEL] }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        require_non_negative("gamma", given.gamma)
    }

    fn check_table(&self, table: &Tasks) -> Result<()> {
        if table.edges.is_empty() {
            return Err(Error::argument(
                "graph",
                "empty",
                "given for the graph model",
            ));
        }
        Ok(())
    }

    fn start(&self, recipe: &mut TaskRecipe) {
        quadratic::start(recipe);
    }

    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        quadratic::walk(given)
    }

    fn follows_edges(&self) -> bool {
        true
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for GraphTasks {
    fn ignores_rotation(&self) -> bool {
        true
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        table: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        let (edges, tasks, width) = (edges(table)?, input.design.tasks(), input.design.width());
        let total: f64 = edges.iter().map(|edge| edge.2).sum();
        let model = Box::new(Neighbours {
            mean_degree: (2.0 * total / tasks as f64).max(1e-12),
        });
        on_engine!(engine, |backend| {
            let penalty = Laplacian::new(&backend, tasks, width, edges);
            convex::open_with(backend, input, model, Some(Box::new(penalty)))
        })
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        new.under_ridge(learned.lambda())
    }
}

fn edges(indexed: &IndexedTable) -> Result<Vec<Edge>> {
    let members = &indexed.task_index.members;
    if members.len() > LARGEST_GRAPH {
        return Err(Error::data(format!(
            "a graph of {} tasks is past the limit of {LARGEST_GRAPH}",
            members.len()
        )));
    }
    let given = &indexed.table.edges;
    let ends = indexed.task_index.find(
        given
            .iter()
            .flat_map(|(source, target, _)| [&source[..], target]),
    );
    let edge = |((source, target, weight), ends): (&(String, String, f64), &[Option<usize>])| {
        if !(weight.is_finite() && *weight >= 0.0) {
            return Err(Error::data(format!(
                "the edge from {source:?} to {target:?} has the weight {weight}, and must have 0 or more"
            )));
        }
        let task = |end: Option<usize>, name: &String| {
            end.ok_or_else(|| {
                Error::data(format!(
                    "the graph names the task {name:?}, which has no rows"
                ))
            })
        };
        Ok((task(ends[0], source)?, task(ends[1], target)?, *weight))
    };
    given.iter().zip(ends.chunks(2)).map(edge).collect()
}

struct Neighbours {
    mean_degree: f64,
}

impl Neighbours {
    fn gamma_scale(&self, sizes: &Sizes) -> Scale {
        Scale {
            unit: 1.0,
            natural: 1.0 / (sizes.tasks * self.mean_degree),
        }
    }

    fn gamma(&self, recipe: &TaskRecipe, sizes: &Sizes) -> f64 {
        recipe
            .amount(&GAMMA)
            .in_solver_units(self.gamma_scale(sizes))
    }
}

impl ConvexModel for Neighbours {
    fn form(&self, _: &[usize]) -> Form {
        Form::default()
    }

    fn lambda_scale(&self, _: &TaskRecipe, sizes: &Sizes) -> Scale {
        quadratic::lambda_scale(sizes)
    }

    /// This balances the edges' curvature against the loss's.
    fn direct_threshold(&self, recipe: &TaskRecipe, sizes: &Sizes, lambda: f64) -> f64 {
        let of_edges = (self.gamma(recipe, sizes) * self.mean_degree).max(1e-9);
        (lambda / (sizes.curvature * of_edges)).sqrt()
    }

    fn terms(&self, recipe: &TaskRecipe, sizes: &Sizes, lambda: f64) -> Terms {
        Terms {
            specific_ridge: sizes.ridge(lambda),
            direct: self.gamma(recipe, sizes),
            ..sizes.terms(lambda)
        }
    }

    fn resolve(&self, recipe: &TaskRecipe, sizes: &Sizes, _: f64, params: &mut MultiTaskParams) {
        params.gamma = Some(recipe.amount(&GAMMA).in_data_units(self.gamma_scale(sizes)));
    }
}

struct Laplacian<B: Backend> {
    edges: Vec<Edge>,
    eigen: Eigen<B>,
    weights: Matrices,
    gains: B::Array,
    filtered: B::Array,
}

impl<B: Backend> Laplacian<B> {
    fn new(backend: &B, tasks: usize, features: usize, edges: Vec<Edge>) -> Self {
        let mut laplacian = vec![0.0; tasks * tasks];
        for &(source, target, weight) in &edges {
            for (row, col, sign) in [
                (source, source, 1.0),
                (target, target, 1.0),
                (source, target, -1.0),
                (target, source, -1.0),
            ] {
                laplacian[row * tasks + col] += sign * weight;
            }
        }
        let mut eigen = Eigen::new(backend, &[(1, tasks)]);
        backend.restride(
            Matrices::one(tasks, tasks),
            &backend.upload_wide(laplacian),
            eigen.groups[0].matrices(),
            &mut eigen.matrices,
        );
        backend.decompose(&mut eigen, Refinement::Exact);
        Self {
            edges,
            eigen,
            weights: Matrices::one(tasks, features),
            gains: backend.zeros(tasks),
            filtered: backend.zeros(tasks * features),
        }
    }
}

impl<B: Backend> DirectPenalty<B> for Laplacian<B> {
    fn value(&self, specific: &Array2<f64>) -> f64 {
        let term = |&(source, target, weight): &Edge| {
            weight * (&specific.row(source) - &specific.row(target)).pow2().sum()
        };
        self.edges.iter().map(term).sum()
    }

    fn prox(&mut self, backend: &B, threshold: f64, point: &B::Array, out: &mut B::Array) {
        if threshold == 0.0 {
            return backend.copy(point, out);
        }
        let (basis, shift) = (self.eigen.groups[0].matrices(), 0.5 / threshold);
        backend.fill(&mut self.gains, shift);
        backend.entrywise(
            Entrywise::Divide { shift },
            &mut self.gains,
            &[&self.eigen.values],
            None,
        );
        backend.product(
            &Product::packed(basis, self.weights),
            &self.eigen.basis,
            point,
            out,
        );
        backend.scale(
            &Scaling::new(self.weights, 0, [0, 1, 0]),
            &self.gains,
            out,
            &mut self.filtered,
        );
        backend.product(
            &Product::packed(basis.transposed(), self.weights),
            &self.eigen.basis,
            &self.filtered,
            out,
        );
    }
}
