//! The CPU backend: faer's kernels and rayon's threads, with passes fused and blocked for cache.
//!
//! Work is cut into pieces by its size alone, and partial sums are added in order, so that results
//! do not depend on the number of threads.

mod conjugate;
mod consensus;
mod contraction;
mod diffusion;
mod eigen;
mod entrywise;
mod handle;
mod hats;
mod laplacian;
mod magnitudes;
mod network;
mod normals;
mod patches;
mod pieces;
mod product;
mod ragged;
mod row_cells;
mod rows;
mod scale;
mod shrink;
mod simd;
mod skinny;
mod sparse;
mod sparse_rows;
mod svd;
pub(super) mod systems;
mod taps;
mod unfold;

pub(crate) use handle::Cpu;
pub(crate) use simd::CpuReal;

use super::network::{Activation, AdamState, AdamStep, ColumnScoring, InputGroups, Scoring};
use super::patches::{Diffusion, PatchArrays, PatchSweep};
use super::{
    Backend, Ball, Bend, BlockProduct, Consensus, Contraction, Direction, Eigen, Entrywise, Group,
    Hats, Laplacian, LinearSystem, Minors, ModeView, Outputs, Product, Ragged, Refinement,
    RowCells, RowProduct, RowSums, Scaling, Slot, Sparse, SpectralMap, Storage, System, Systems,
    Taps, WideSvd, host_clock,
};
use crate::error::Result;

fn store<T: CpuReal>(slot: Slot<Cpu<T>>, sums: [f64; 2]) {
    slot.array[2 * slot.index..][..2].copy_from_slice(&sums.map(T::of));
}

impl<T: CpuReal> Storage for Cpu<T> {
    type Real = T;
    type Array = Vec<T>;
    type Indices = Vec<u32>;
    type Sweeps = ();
    type SystemsPlan = Vec<systems::Band>;

    const READS_WAIT: bool = false;

    fn split(self, most: usize) -> Vec<Self> {
        (0..most).map(|_| Self::new()).collect()
    }

    fn slab_len(&self) -> usize {
        1 << (usize::BITS - 1)
    }

    fn zeros(&self, len: usize) -> Vec<T> {
        crate::data::zeroed(len)
    }

    fn upload(&self, values: Vec<T>) -> Vec<T> {
        values
    }

    fn upload_indices(&self, indices: Vec<u32>) -> Vec<u32> {
        indices
    }

    fn write(&self, array: &mut Vec<T>, values: &[f64]) {
        array
            .iter_mut()
            .zip(values)
            .for_each(|(entry, &value)| *entry = T::of(value));
    }

    fn read(&self, arrays: &[&Vec<T>]) -> Result<Vec<Vec<T>>> {
        Ok(arrays.iter().map(|&array| array.clone()).collect())
    }

    fn read_at(&self, array: &Vec<T>, places: &[usize]) -> Result<Vec<T>> {
        Ok(places.iter().map(|&place| array[place]).collect())
    }

    fn write_at(&self, array: &mut Vec<T>, places: &[usize], values: &[T]) {
        let entries = places.iter().zip(values);
        entries.for_each(|(&place, &value)| array[place] = value);
    }

    fn download(&self, array: Vec<T>) -> Result<Vec<T>> {
        Ok(array)
    }

    fn plan_sweeps(&self, _: &[Group]) {}

    fn plan_systems(&self, list: &[System]) -> Self::SystemsPlan {
        systems::plan(list)
    }
}

impl<T: CpuReal> Backend for Cpu<T> {
    type Stencil = laplacian::Stencil<T>;

    fn product(&self, product: &Product, a: &Vec<T>, b: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        product::run(product, a, b, out);
    }

    fn scale(&self, scaling: &Scaling, gains: &Vec<T>, source: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        scale::run(scaling, gains, source, out);
    }

    fn unfold(&self, view: ModeView, source: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        unfold::run(view, source, out);
    }

    fn entrywise(
        &self,
        op: Entrywise,
        array: &mut Vec<T>,
        inputs: &[&Vec<T>],
        sums: Option<Slot<Self>>,
    ) {
        let _kernel = host_clock::pause();
        let total = entrywise::run(op, array, inputs);
        if let Some(slot) = sums {
            store(slot, total);
        }
    }

    fn magnitudes(&self, shape: [usize; 2], source: &Vec<T>) -> Vec<T> {
        let _kernel = host_clock::pause();
        magnitudes::run(shape, source)
    }

    fn decompose(&self, eigen: &mut Eigen<Self>, _: Refinement) {
        let _kernel = host_clock::pause();
        eigen::decompose(eigen);
    }

    fn invert_definite(&self, matrices: &mut Vec<T>, n: usize) -> bool {
        let _kernel = host_clock::pause();
        eigen::invert_definite(matrices, n)
    }

    fn svd(&self, batch: Vec<T>, shape: [usize; 3]) -> Result<WideSvd<Vec<T>>> {
        let _kernel = host_clock::pause();
        svd::run(batch, shape)
    }

    fn solve(&self, systems: &Systems<Self>, matrices: &Vec<T>, outputs: Outputs<Vec<T>>) {
        let _kernel = host_clock::pause();
        let outputs = Outputs {
            sides: outputs
                .sides
                .map(|(sides, columns)| (&mut sides[..], columns)),
            noise: outputs.noise.map(|noise| &noise[..]),
            inverses: outputs
                .inverses
                .map(|(out, inversion)| (&mut out[..], inversion)),
            log_determinants: outputs.log_determinants.map(|out| &mut out[..]),
        };
        systems::solve(systems, matrices, outputs);
    }

    fn multiply_systems(
        &self,
        systems: &Systems<Self>,
        matrices: &Vec<T>,
        vectors: &Vec<T>,
        out: &mut Vec<T>,
    ) {
        let _kernel = host_clock::pause();
        systems::multiply(systems, matrices, vectors, out);
    }

    fn take_minors(&self, minors: &Minors<Self>, matrix: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        systems::take_minors(minors, matrix, out);
    }

    fn add_minors(
        &self,
        minors: &Minors<Self>,
        blocks: &Vec<T>,
        weights: &Vec<T>,
        out: &mut Vec<T>,
    ) {
        let _kernel = host_clock::pause();
        systems::add_minors(minors, blocks, weights, out);
    }

    fn shrink(
        &self,
        map: &SpectralMap<Self>,
        relax: Entrywise,
        state: &mut Vec<T>,
        anchor: &Vec<T>,
        sums: Slot<Self>,
    ) {
        let _kernel = host_clock::pause();
        store(sums, shrink::run(map, relax, state, anchor));
    }

    fn agree(&self, consensus: Consensus<Vec<T>>, sums: Slot<Self>) {
        let _kernel = host_clock::pause();
        store(sums, consensus::run(consensus));
    }

    fn predict(&self, ragged: &Ragged<Self>, rows: &Vec<T>, weights: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        ragged::predict(ragged, rows, weights, out);
    }

    fn gather(
        &self,
        ragged: &Ragged<Self>,
        rows: &Vec<T>,
        coefficients: &Vec<T>,
        depth: usize,
        out: &mut Vec<T>,
    ) {
        let _kernel = host_clock::pause();
        ragged::gather(ragged, rows, coefficients, depth, out);
    }

    fn khatri_rao(
        &self,
        shape: [usize; 3],
        left: &Vec<T>,
        factor: &Vec<T>,
        index: &Vec<u32>,
        out: &mut Vec<T>,
    ) {
        let _kernel = host_clock::pause();
        rows::khatri_rao(shape, left, factor, index, out);
    }

    fn contract(
        &self,
        contraction: &Contraction<Self>,
        product: &BlockProduct,
        [a, b]: [&Vec<T>; 2],
        out: &mut Vec<T>,
    ) {
        let _kernel = host_clock::pause();
        contraction::run(contraction, product, [a, b], out);
    }

    fn sparse_product(&self, matrix: &Sparse<Self>, shift: f64, source: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        sparse::run(matrix, shift, source, out);
    }

    fn advance_solution(&self, system: &mut LinearSystem<Self>, floor: f64) {
        let _kernel = host_clock::pause();
        conjugate::advance(system, floor);
    }

    fn turn_direction(
        &self,
        system: &mut LinearSystem<Self>,
        diagonal: Option<&Vec<T>>,
        restarts: bool,
    ) {
        let _kernel = host_clock::pause();
        conjugate::turn(system, diagonal, restarts);
    }

    fn filter(&self, taps: &Taps<Self>, direction: Direction, source: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        taps::run(taps, direction, source, out);
    }

    fn restrict(&self, hats: &Hats<Self>, values: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        hats::restrict(hats, values, out);
    }

    fn prolong(&self, hats: &Hats<Self>, values: &mut Vec<T>, divisors: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        hats::prolong(hats, values, divisors, out);
    }

    fn plan_stencil(&self, laplacian: &Laplacian) -> Self::Stencil {
        laplacian::Stencil::new(laplacian)
    }

    fn apply_stencil(&self, stencil: &Self::Stencil, bend: Bend<Vec<T>>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        stencil.apply(bend, out);
    }

    fn stencil_diagonals(&self, stencil: &Self::Stencil, shift: f64) -> [Vec<T>; 2] {
        let _kernel = host_clock::pause();
        stencil.diagonals(shift)
    }

    fn interpolate(&self, laplacian: &Laplacian, mut values: Vec<T>) -> Result<Vec<T>> {
        let _kernel = host_clock::pause();
        laplacian.interpolate(&mut values);
        Ok(values)
    }

    fn diffuse(
        &self,
        diffusion: &Diffusion,
        steps: usize,
        observed: &Vec<u32>,
        start: Vec<T>,
    ) -> Vec<T> {
        let _kernel = host_clock::pause();
        let (mut earlier, mut last) = (self.duplicate(&start, start.len()), start);
        for _ in 0..steps {
            diffusion::run(diffusion, observed, &last, &mut earlier);
            std::mem::swap(&mut last, &mut earlier);
        }
        last
    }

    fn sweep_patches(
        &self,
        sweep: &PatchSweep,
        references: Vec<u32>,
        observed: &Vec<u32>,
        arrays: &mut PatchArrays<Vec<T>>,
    ) {
        let _kernel = host_clock::pause();
        patches::sweep(sweep, &references, observed, arrays);
    }

    fn sum_rows(
        &self,
        cells: &RowCells<Self>,
        shape: [usize; 2],
        stack: &Vec<T>,
        out: RowSums<Vec<T>>,
    ) {
        let _kernel = host_clock::pause();
        let out = RowSums {
            curvatures: &mut out.curvatures[..],
            pulls: out.pulls,
            squares: out.squares,
        };
        row_cells::run(cells, shape, stack, out);
    }

    fn descend_nonnegative(
        &self,
        width: usize,
        rounds: usize,
        inputs: [&Vec<T>; 3],
        steps: &mut Vec<T>,
    ) {
        let _kernel = host_clock::pause();
        steps.fill(T::of(0.0));
        rows::descend_nonnegative(width, rounds, inputs.map(Vec::as_slice), steps);
    }

    fn gather_rows(&self, product: &RowProduct<Self>, table: &Vec<T>, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        sparse_rows::gather(product, table, out);
    }

    fn scatter_rows(&self, product: &RowProduct<Self>, slopes: &Vec<T>, table: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        sparse_rows::scatter(product, slopes, table);
    }

    fn map_groups(
        &self,
        groups: &InputGroups<Self>,
        shape: [usize; 2],
        weights: Option<&Vec<T>>,
        table: &mut Vec<T>,
    ) {
        let _kernel = host_clock::pause();
        network::map_groups(groups, shape, weights, table);
    }

    fn activate(&self, activation: Activation, units: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        network::activate(activation, units);
    }

    fn deactivate(&self, activation: Activation, units: &Vec<T>, slopes: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        network::deactivate(activation, units, slopes);
    }

    fn score(
        &self,
        scoring: &Scoring<Self>,
        scores: &mut Vec<T>,
        records: Option<&mut [Vec<T>; 2]>,
    ) {
        let _kernel = host_clock::pause();
        network::score(scoring, scores, records);
    }

    fn score_columns(&self, scoring: &ColumnScoring<Self>, scores: &mut Vec<T>, slopes: bool) {
        let _kernel = host_clock::pause();
        network::score_columns(scoring, scores, slopes);
    }

    fn adam(&self, step: AdamStep, gradient: &Vec<T>, state: &mut AdamState<Vec<T>>) {
        let _kernel = host_clock::pause();
        network::adam(step, gradient, state);
    }

    fn draw_normals(&self, key: [u32; 2], size: f64, out: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        normals::run(key, size, out);
    }

    fn project_rows(&self, ball: Ball, width: usize, rows: &mut Vec<T>) {
        let _kernel = host_clock::pause();
        rows::project(ball, width, rows);
    }
}
