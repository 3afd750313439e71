//! The passes through the layers of several members, forwards and backwards, on one batch.
//!
//! Their weights are one array: all the first layers, then the second, then the last.

use std::ops::Range;

use ndarray::{Array2, Array3, Array4, Axis, s};

use crate::backend::network::{Activation, InputGroups};
use crate::backend::{Backend, Batch, Dropout, Matrices, Product, RowProduct, Scaling, SparseRows};
use crate::data::Csr;
use crate::error::Result;

/// The rows that are predicted at a time.
const BAND: usize = 256;

/// What a network's inputs are, in groups that each encode one feature.
pub(in crate::model) struct InputLayout {
    pub sizes: Vec<usize>,
    /// The number of leading groups that are hats.
    pub ramped: usize,
    /// For each input, its share of its group's centre.
    pub means: Vec<f64>,
    /// The inputs from this one on may be dropped in training.
    pub first_dropped: usize,
}

/// Some rows' inputs on a backend. The last row is empty.
pub(in crate::model) struct Encoded<B: Backend> {
    rows: SparseRows<B>,
    groups: InputGroups<B>,
    first_dropped: usize,
}

/// What follows each hidden layer. The first of the `dropouts` is for the inputs.
fn activations(shape: [usize; 3], dropouts: [Dropout; 3]) -> [Activation; 2] {
    [dropouts[1], dropouts[2]].map(|dropout| Activation { shape, dropout })
}

impl<B: Backend> Encoded<B> {
    pub fn new(backend: &B, layout: &InputLayout, rows: Csr<B::Real>) -> Self {
        let mut starts = vec![0];
        layout
            .sizes
            .iter()
            .for_each(|&size| starts.push(starts[starts.len() - 1] + size as u32));
        let groups = InputGroups {
            starts: backend.upload_indices(starts),
            means: backend.upload_wide(layout.means.clone()),
            count: layout.sizes.len(),
            summed: layout.ramped,
            inputs: layout.means.len(),
        };
        Self {
            rows: SparseRows::new(backend, rows),
            groups,
            first_dropped: layout.first_dropped,
        }
    }

    /// Each member's list of rows, padded with the empty one to a length of `stride`.
    pub fn order(&self, backend: &B, lists: &[&[usize]], stride: usize) -> B::Indices {
        let padding = self.rows.shape[0] - 1;
        let padded = lists
            .iter()
            .flat_map(|list| (0..stride).map(|at| *list.get(at).unwrap_or(&padding) as u32));
        backend.upload_indices(padded.collect())
    }
}

/// The weights of some members, as one array.
pub(in crate::model) fn flattened(layers: &[Array3<f64>; 3], members: Range<usize>) -> Vec<f64> {
    layers
        .iter()
        .flat_map(|layer| layer.slice(s![members.clone(), .., ..]))
        .copied()
        .collect()
}

pub(in crate::model) struct Layers<B: Backend> {
    /// Where each layer's weights lie.
    pub weights: [Matrices; 3],
    /// The first layer, as rows to gather.
    table: B::Array,
    hidden: [B::Array; 2],
    /// The slopes of the loss in the hidden units.
    slopes: [B::Array; 2],
    /// `[members, rows, outputs]`.
    pub scores: B::Array,
}

impl<B: Backend> Layers<B> {
    pub fn new(backend: &B, inputs: usize, [members, rows, width, outputs]: [usize; 4]) -> Self {
        let first = Matrices::batch(members, inputs, width);
        let second = Matrices::batch(members, width, width).at(first.len());
        let units = || [(); 2].map(|()| backend.zeros(members * rows * width));
        Self {
            weights: [
                first,
                second,
                Matrices::batch(members, outputs, width).at(second.offset + second.len()),
            ],
            table: backend.zeros(first.len()),
            hidden: units(),
            slopes: units(),
            scores: backend.zeros(members * rows * outputs),
        }
    }

    /// The inverse of [`flattened`].
    pub fn unflattened(&self, weights: &[f64]) -> [Array3<f64>; 3] {
        self.weights.map(|layer| {
            Array3::from_shape_vec(layer.shape, weights[layer.offset..][..layer.len()].to_vec())
                .expect("the shape is the array's")
        })
    }

    /// The views of a batch's hidden units, and of its scores.
    fn views(&self, batch: &Batch<B>) -> [Matrices; 2] {
        let [members, outputs, width] = self.weights[2].shape;
        [width, outputs].map(|cols| Matrices::batch(members, batch.len, cols))
    }

    fn members_and_width(&self) -> [usize; 2] {
        [self.weights[0].shape[0], self.weights[0].shape[2]]
    }

    fn first_layer<'a>(
        &self,
        encoded: &'a Encoded<B>,
        batch: &'a Batch<B>,
        dropout: Dropout,
    ) -> RowProduct<'a, B> {
        RowProduct {
            matrix: &encoded.rows,
            batch: Some(batch),
            width: self.weights[0].shape[2],
            dropout,
            first_dropped: encoded.first_dropped,
        }
    }

    /// It must be called whenever the `weights` have changed.
    pub fn load(&mut self, backend: &B, encoded: &Encoded<B>, weights: &B::Array) {
        backend.map_groups(
            &encoded.groups,
            self.members_and_width(),
            Some(weights),
            &mut self.table,
        );
    }

    /// Leaves the batch's scores. `dropouts` are for the inputs and for each hidden layer.
    pub fn forward(
        &mut self,
        backend: &B,
        (encoded, batch): (&Encoded<B>, &Batch<B>),
        weights: &B::Array,
        dropouts: [Dropout; 3],
    ) {
        let [units, scores] = self.views(batch);
        let inputs = self.first_layer(encoded, batch, dropouts[0]);
        let activations = activations(units.shape, dropouts);
        let [first, second] = &mut self.hidden;
        backend.gather_rows(&inputs, &self.table, first);
        backend.activate(activations[0], first);
        backend.product(
            &Product::new(units, self.weights[1], units),
            first,
            weights,
            second,
        );
        backend.activate(activations[1], second);
        backend.product(
            &Product::new(units, self.weights[2].transposed(), scores),
            second,
            weights,
            &mut self.scores,
        );
    }

    /// After [`Self::forward`], and once the scores are replaced by their slopes, writes the weights' `gradient`.
    pub fn backward(
        &mut self,
        backend: &B,
        (encoded, batch): (&Encoded<B>, &Batch<B>),
        weights: &B::Array,
        dropouts: [Dropout; 3],
        gradient: &mut B::Array,
    ) {
        let [units, scores] = self.views(batch);
        let inputs = self.first_layer(encoded, batch, dropouts[0]);
        let activations = activations(units.shape, dropouts);
        let (shape, [first, second], [in_first, in_second]) =
            (self.members_and_width(), &self.hidden, &mut self.slopes);
        backend.product(
            &Product::new(scores.transposed(), units, self.weights[2]),
            &self.scores,
            second,
            gradient,
        );
        backend.product(
            &Product::new(scores, self.weights[2], units),
            &self.scores,
            weights,
            in_second,
        );
        backend.deactivate(activations[1], second, in_second);
        backend.product(
            &Product::new(units.transposed(), units, self.weights[1]),
            first,
            in_second,
            gradient,
        );
        backend.product(
            &Product::new(units, self.weights[1].transposed(), units),
            in_second,
            weights,
            in_first,
        );
        backend.deactivate(activations[0], first, in_first);
        backend.scatter_rows(&inputs, in_first, gradient);
        backend.map_groups(&encoded.groups, shape, None, gradient);
    }

    /// Each member's outputs for its list of rows, in one read.
    pub fn outputs(
        backend: &B,
        encoded: &Encoded<B>,
        [width, outputs]: [usize; 2],
        weights: &B::Array,
        lists: &[&[usize]],
    ) -> Result<Vec<Array2<f64>>> {
        let (members, longest) = (
            lists.len(),
            lists.iter().map(|list| list.len()).fold(1, usize::max),
        );
        let (len, bands) = (longest.min(BAND), longest.div_ceil(BAND));
        let (order, one) = (
            encoded.order(backend, lists, bands * len),
            backend.filled(1, 1.0),
        );
        let (mut layers, each) = (
            Self::new(
                backend,
                encoded.groups.inputs,
                [members, len, width, outputs],
            ),
            Matrices::one(members, len * outputs),
        );
        let mut all = backend.zeros(bands * each.len());
        layers.load(backend, encoded, weights);
        for band in 0..bands {
            let batch = Batch {
                order: &order,
                stride: bands * len,
                first: band * len,
                members,
                len,
            };
            layers.forward(backend, (encoded, &batch), weights, Default::default());
            backend.scale(
                &Scaling::new(each.at(band * each.len()), 0, [0; 3]).reading(each),
                &one,
                &layers.scores,
                &mut all,
            );
        }
        let all = Array4::from_shape_vec([bands, members, len, outputs], backend.read_wide(&all)?)
            .expect("the shape is the array's");
        let member = |(all, list): (ndarray::ArrayView3<f64>, &&[usize])| {
            Array2::from_shape_fn((list.len(), outputs), |(row, output)| {
                all[[row / len, row % len, output]]
            })
        };
        Ok(all.axis_iter(Axis(1)).zip(lists).map(member).collect())
    }
}
