//! The GPU backend: WGSL kernels through wgpu, in f32. Each kernel's host side is the file named
//! as its shader.
//!
//! Some drivers end an invocation's loops after 65,535 trips in total, so the host cuts work to
//! keep every kernel under [`kernel::MOST_TRIPS`].

mod arena;
mod array;
mod cache;
mod cards;
mod cholesky;
mod conjugate;
mod consensus;
mod context;
mod contraction;
mod diffusion;
mod entrywise;
mod error_scope;
mod hats;
mod jacobi;
mod kernel;
mod laplacian;
mod link;
mod lock;
mod magnitudes;
mod network;
mod normals;
mod patches;
mod places;
mod probe;
mod product;
mod ragged;
mod recorder;
mod row_cells;
mod rows;
mod scale;
mod shrink;
mod slabs;
mod sparse;
mod sparse_rows;
mod speed;
mod stream;
mod svd;
mod systems;
mod tally;
mod taps;
#[cfg(test)]
mod tests;
mod transfer;
mod unfold;

pub(crate) use array::Array;
pub(crate) use cards::{cards, expected_speed, shared_hardware};
pub(crate) use context::{Context, check_not_forked, lost_to_fork};
pub(crate) use link::{Link, Traffic};
pub(crate) use stream::Gpu;
pub(crate) use tally::Receipt;

use super::network::{Activation, AdamState, AdamStep, ColumnScoring, InputGroups, Scoring};
use super::patches::{Diffusion, PatchArrays, PatchSweep};
use super::{
    Backend, Ball, Bend, BlockProduct, Consensus, Contraction, Direction, Eigen, Entrywise, Group,
    Hats, Laplacian, LinearSystem, Minors, ModeView, Outputs, Product, Ragged, Refinement,
    RowCells, RowProduct, RowSums, Scaling, Slot, Sparse, SpectralMap, Storage, System, Systems,
    Taps, WideSvd,
};
use crate::error::Result;

impl Storage for Gpu {
    type Real = f32;
    type Array = Array;
    type Indices = Array;
    type Sweeps = jacobi::Sweeps;
    type SystemsPlan = systems::Plan;

    const READS_WAIT: bool = true;

    fn split(self, _: usize) -> Vec<Self> {
        vec![self]
    }

    fn slab_len(&self) -> usize {
        self.link.context.slab_len
    }

    fn zeros(&self, len: usize) -> Array {
        Array::zeros(self, len)
    }

    fn upload(&self, values: Vec<f32>) -> Array {
        transfer::upload(self, bytemuck::cast_slice(&values))
    }

    fn upload_indices(&self, indices: Vec<u32>) -> Array {
        transfer::upload(self, &indices)
    }

    fn write(&self, array: &mut Array, values: &[f64]) {
        let words: Vec<u32> = values
            .iter()
            .map(|&value| (value as f32).to_bits())
            .collect();
        transfer::write(self, array, &words);
    }

    fn read(&self, arrays: &[&Array]) -> Result<Vec<Vec<f32>>> {
        transfer::read(self, arrays)
    }

    fn read_at(&self, array: &Array, places: &[usize]) -> Result<Vec<f32>> {
        places::read(self, array, places)
    }

    fn write_at(&self, array: &mut Array, places: &[usize], values: &[f32]) {
        places::write(self, array, places, values);
    }

    fn download(&self, array: Array) -> Result<Vec<f32>> {
        Ok(self.read(&[&array])?.remove(0))
    }

    fn plan_sweeps(&self, groups: &[Group]) -> jacobi::Sweeps {
        jacobi::Sweeps::plan(self, groups)
    }

    fn plan_systems(&self, list: &[System]) -> systems::Plan {
        systems::Plan::new(self, list)
    }
}

impl Backend for Gpu {
    type Stencil = laplacian::Stencil;

    fn product(&self, product: &Product, a: &Array, b: &Array, out: &mut Array) {
        product::run(self, product, a, b, out);
    }

    fn scale(&self, scaling: &Scaling, gains: &Array, source: &Array, out: &mut Array) {
        scale::run(self, scaling, gains, source, out);
    }

    fn unfold(&self, view: ModeView, source: &Array, out: &mut Array) {
        unfold::run(self, view, source, out);
    }

    fn entrywise(
        &self,
        op: Entrywise,
        array: &mut Array,
        inputs: &[&Array],
        sums: Option<Slot<Self>>,
    ) {
        entrywise::run(self, op, array, inputs, sums);
    }

    fn magnitudes(&self, shape: [usize; 2], source: &Array) -> Array {
        magnitudes::run(self, shape, source)
    }

    fn decompose(&self, eigen: &mut Eigen<Self>, refinement: Refinement) {
        jacobi::decompose(self, eigen, refinement);
    }

    fn svd(&self, batch: Array, shape: [usize; 3]) -> Result<WideSvd<Array>> {
        Ok(svd::run(self, batch, shape))
    }

    fn solve(&self, systems: &Systems<Self>, matrices: &Array, outputs: Outputs<Array>) {
        systems::solve(self, systems, matrices, outputs);
    }

    fn multiply_systems(
        &self,
        systems: &Systems<Self>,
        matrices: &Array,
        vectors: &Array,
        out: &mut Array,
    ) {
        // Down a column, neighbouring threads read neighbouring entries.
        systems::multiply(self, systems, (matrices, true), (vectors, Some(1)), out);
    }

    fn take_minors(&self, minors: &Minors<Self>, matrix: &Array, out: &mut Array) {
        systems::take_minors(self, minors, matrix, out);
    }

    fn add_minors(&self, minors: &Minors<Self>, blocks: &Array, weights: &Array, out: &mut Array) {
        systems::add_minors(self, minors, blocks, weights, out);
    }

    fn shrink(
        &self,
        map: &SpectralMap<Self>,
        relax: Entrywise,
        state: &mut Array,
        anchor: &Array,
        sums: Slot<Self>,
    ) {
        shrink::run(self, map, relax, state, anchor, sums);
    }

    fn agree(&self, consensus: Consensus<Array>, sums: Slot<Self>) {
        consensus::run(self, consensus, sums);
    }

    fn predict(&self, ragged: &Ragged<Self>, rows: &Array, weights: &Array, out: &mut Array) {
        ragged::predict(self, ragged, rows, weights, out);
    }

    fn gather(
        &self,
        ragged: &Ragged<Self>,
        rows: &Array,
        coefficients: &Array,
        depth: usize,
        out: &mut Array,
    ) {
        ragged::gather(self, ragged, rows, coefficients, depth, out);
    }

    fn khatri_rao(
        &self,
        shape: [usize; 3],
        left: &Array,
        factor: &Array,
        index: &Array,
        out: &mut Array,
    ) {
        rows::khatri_rao(self, shape, left, factor, index, out);
    }

    fn contract(
        &self,
        contraction: &Contraction<Self>,
        product: &BlockProduct,
        operands: [&Array; 2],
        out: &mut Array,
    ) {
        contraction::run(self, contraction, product, operands, out);
    }

    fn sparse_product(&self, matrix: &Sparse<Self>, shift: f64, source: &Array, out: &mut Array) {
        sparse::run(self, matrix, shift, source, out);
    }

    fn advance_solution(&self, system: &mut LinearSystem<Self>, floor: f64) {
        conjugate::advance(self, system, floor);
    }

    fn turn_direction(
        &self,
        system: &mut LinearSystem<Self>,
        diagonal: Option<&Array>,
        restarts: bool,
    ) {
        conjugate::turn(self, system, diagonal, restarts);
    }

    fn filter(&self, taps: &Taps<Self>, direction: Direction, source: &Array, out: &mut Array) {
        taps::run(self, taps, direction, source, out);
    }

    fn restrict(&self, hats: &Hats<Self>, values: &Array, out: &mut Array) {
        hats::restrict(self, hats, values, out);
    }

    fn prolong(&self, hats: &Hats<Self>, values: &mut Array, divisors: &Array, out: &mut Array) {
        hats::prolong(self, hats, values, divisors, out);
    }

    fn plan_stencil(&self, laplacian: &Laplacian) -> Self::Stencil {
        laplacian::Stencil::new(self, laplacian)
    }

    fn apply_stencil(&self, stencil: &Self::Stencil, bend: Bend<Array>, out: &mut Array) {
        stencil.apply(self, bend, out);
    }

    fn stencil_diagonals(&self, stencil: &Self::Stencil, shift: f64) -> [Array; 2] {
        stencil.diagonals(self, shift)
    }

    fn interpolate(&self, laplacian: &Laplacian, values: Array) -> Result<Array> {
        laplacian::interpolate(self, laplacian, values)
    }

    fn diffuse(
        &self,
        diffusion: &Diffusion,
        steps: usize,
        observed: &Array,
        start: Array,
    ) -> Array {
        diffusion::run(self, diffusion, steps, observed, start)
    }

    fn sweep_patches(
        &self,
        sweep: &PatchSweep,
        references: Vec<u32>,
        observed: &Array,
        arrays: &mut PatchArrays<Array>,
    ) {
        patches::sweep(self, sweep, references, observed, arrays);
    }

    fn sum_rows(
        &self,
        cells: &RowCells<Self>,
        shape: [usize; 2],
        stack: &Array,
        out: RowSums<Array>,
    ) {
        row_cells::run(self, cells, shape, stack, out);
    }

    fn descend_nonnegative(
        &self,
        width: usize,
        rounds: usize,
        inputs: [&Array; 3],
        steps: &mut Array,
    ) {
        rows::descend_nonnegative(self, width, rounds, inputs, steps);
    }

    fn gather_rows(&self, product: &RowProduct<Self>, table: &Array, out: &mut Array) {
        sparse_rows::gather(self, product, table, out);
    }

    fn scatter_rows(&self, product: &RowProduct<Self>, slopes: &Array, table: &mut Array) {
        sparse_rows::scatter(self, product, slopes, table);
    }

    fn map_groups(
        &self,
        groups: &InputGroups<Self>,
        shape: [usize; 2],
        weights: Option<&Array>,
        table: &mut Array,
    ) {
        network::map_groups(self, groups, shape, weights, table);
    }

    fn activate(&self, activation: Activation, units: &mut Array) {
        network::activate(self, activation, units);
    }

    fn deactivate(&self, activation: Activation, units: &Array, slopes: &mut Array) {
        network::deactivate(self, activation, units, slopes);
    }

    fn score(&self, scoring: &Scoring<Self>, scores: &mut Array, records: Option<&mut [Array; 2]>) {
        network::score(self, scoring, scores, records);
    }

    fn score_columns(&self, scoring: &ColumnScoring<Self>, scores: &mut Array, slopes: bool) {
        network::score_columns(self, scoring, scores, slopes);
    }

    fn adam(&self, step: AdamStep, gradient: &Array, state: &mut AdamState<Array>) {
        network::adam(self, step, gradient, state);
    }

    fn draw_normals(&self, key: [u32; 2], size: f64, out: &mut Array) {
        normals::run(self, key, size, out);
    }

    fn project_rows(&self, ball: Ball, width: usize, rows: &mut Array) {
        rows::project(self, ball, width, rows);
    }
}
