//! Tests of passes whose shaders differ from the CPU's loops, at the sizes where they switch strategy.

use super::open;
use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Gpu, Link};
use crate::backend::patches::{Diffusion, pack_flags};
use crate::backend::{
    Backend, Bend, Direction, Hats, Laplacian, LinearSystem, Minors, RowCells, RowSums,
    STACK_PADDING, Taps,
};
use crate::data::Observations;

fn noise(len: usize) -> Vec<f64> {
    (1..=len)
        .map(|at| ((at * at % 10_007) as f64).sin())
        .collect()
}

/// Runs a function that is generic over the backend on both, with bindings of `$entries` numbers.
macro_rules! assert_agree {
    ($entries:expr, $pass:ident($($argument:expr),*)) => {
        let Some(context) = open($entries) else { return };
        let found = $pass(&Gpu::new(Link::new(context)), $($argument),*);
        let right = $pass(&Cpu::<f64>::new(), $($argument),*);
        let size = right.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
        assert!(size > 0.0 && found.len() == right.len());
        for (at, (found, right)) in found.iter().zip(&right).enumerate() {
            assert!((found - right).abs() < 2e-5 * size, "{}: {found} for {right} at {at}", stringify!($($argument),*));
        }
    };
}

#[test]
fn hats_are_summed_at_every_level() {
    /// One gap of 1,023 cells, numbered backwards.
    fn both_ways<B: Backend>(backend: &B) -> Vec<f64> {
        let (mut starts, mut parents) = (vec![0], Vec::new());
        let number = |first: usize, level: usize, time: usize| {
            let count = (1024 >> level) - 1;
            (1..=count).contains(&time).then(|| first + count - time)
        };
        for level in 0..10 {
            let count = (1024 >> level) - 1;
            let next = parents.len() + count;
            let both = |time: usize| {
                [time / 2, time.div_ceil(2)].map(|time| number(next, level + 1, time))
            };
            parents.extend((1..=count).rev().map(both));
            starts.push(next);
        }
        let hats = Hats::new(backend, starts, parents, (0..1023).rev().collect());
        let (mut sums, mut back) = (backend.zeros(hats.len()), backend.zeros(1023));
        let mut ones = backend.zeros(hats.len());
        backend.restrict(&hats, &backend.filled(1023, 1.0), &mut ones);
        assert_eq!(backend.read_wide(&ones).unwrap().last(), Some(&512.0));
        backend.restrict(&hats, &backend.upload_wide(noise(1023)), &mut sums);
        let restricted = backend.read_wide(&sums).unwrap();
        backend.prolong(&hats, &mut sums, &ones, &mut back);
        [restricted, backend.read_wide(&back).unwrap()].concat()
    }
    assert_agree!(1 << 20, both_ways());
}

#[test]
fn a_filter_has_its_adjoint() {
    fn both_ways<B: Backend>(backend: &B) -> Vec<f64> {
        let mut taps = Taps::new(backend, &[1, 2, 24], [3, 5000]);
        taps.values = backend.upload_wide(noise(9));
        let (x, y) = (noise(15_000), noise(30_000).split_off(15_000));
        let [forward, adjoint] =
            [(Direction::Forward, &x), (Direction::Adjoint, &y)].map(|(direction, values)| {
                let mut out = backend.zeros(15_000);
                backend.filter(
                    &taps,
                    direction,
                    &backend.upload_wide(values.clone()),
                    &mut out,
                );
                backend.read_wide(&out).unwrap()
            });
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        assert!((dot(&forward, &y) - dot(&x, &adjoint)).abs() < 1e-3);
        [forward, adjoint].concat()
    }
    assert_agree!(1 << 20, both_ways());
}

#[test]
fn a_step_of_conjugate_gradients_spans_slabs() {
    fn step<B: Backend>(backend: &B) -> Vec<f64> {
        let mut system = LinearSystem::new(backend, 9001);
        system.residual = backend.upload_wide(noise(9001));
        backend.turn_direction(&mut system, Some(&backend.filled(9001, 2.0)), true);
        system.spare = backend.upload_wide(noise(9001).iter().map(|value| value.powi(3)).collect());
        backend.advance_solution(&mut system, 0.0);
        backend.copy(&system.residual, &mut system.spare);
        backend.turn_direction(&mut system, None, false);
        // The size has fallen, so this floor holds the solution.
        backend.advance_solution(&mut system, 0.9);
        backend
            .read_all([&system.solution, &system.residual, &system.direction])
            .unwrap()
            .concat()
    }
    assert_agree!(4096, step());
}

#[test]
fn a_grid_is_interpolated_and_bent_on_uneven_coordinates() {
    fn on_grid<B: Backend>(backend: &B, shape: [usize; 3]) -> Vec<f64> {
        let len = shape.iter().product();
        // No line through the cells of a cross meets an observation, so they take a second round.
        let is_known =
            |(i, j, k): (usize, usize, usize)| (i * 7 + j * 3 + k) % 5 == 0 && i != 1 && j != 2;
        let value = |cell @ (i, j, k)| {
            if is_known(cell) {
                ((i + j * k) as f64).sin()
            } else {
                f64::NAN
            }
        };
        let values = ndarray::Array3::from_shape_fn(shape, value);
        let places: Vec<f64> = (0..shape[1])
            .map(|at| at as f64 + 0.4 * (at as f64).sin())
            .collect();
        let seen = Observations::from_array(values.view())
            .with_coordinates(1, &places)
            .unwrap();
        let laplacian = Laplacian::new(&seen, &[0.3, 1.0, 0.5]);
        let gappy = backend.upload_wide(values.iter().copied().collect());
        let lines = backend.interpolate(&laplacian, gappy).unwrap();
        let (stencil, mut bent) = (backend.plan_stencil(&laplacian), backend.zeros(len));
        let [volumes, diagonal] = backend.stencil_diagonals(&stencil, 0.7);
        let bend = Bend {
            shift: 0.7,
            source: &lines,
            pulls: Some([&volumes, &diagonal]),
        };
        backend.apply_stencil(&stencil, bend, &mut bent);
        backend
            .read_all([&lines, &volumes, &diagonal, &bent])
            .unwrap()
            .concat()
    }
    for shape in [[5, 9, 70], [3, 4, 17_000]] {
        assert_agree!(1 << 20, on_grid(shape));
    }
}

#[test]
fn diffusion_on_tiles_is_that_of_single_steps() {
    fn diffuse<B: Backend>(backend: &B, shape: [usize; 3], weights: [f64; 3]) -> Vec<f64> {
        let values = noise(3 * shape.iter().product::<usize>());
        let gappy: Vec<f64> = values
            .iter()
            .map(|&value| if value > 0.9 { value } else { f64::NAN })
            .collect();
        let diffusion = Diffusion {
            shape,
            channels: 3,
            weights,
            correlation: 0.6,
            relaxation: 1.6,
        };
        let observed = backend.upload_indices(pack_flags(&gappy));
        let end = backend.diffuse(&diffusion, 10, &observed, backend.upload_wide(values));
        backend.read_wide(&end).unwrap()
    }
    for weights in [[0.0, 1.0, 0.7], [1.0, 0.0, 0.0], [0.5, 1.0, 0.7]] {
        assert_agree!(1 << 20, diffuse([30, 41, 39], weights));
    }
}

#[test]
fn minors_are_added_across_groups_and_spans() {
    fn add<B: Backend>(backend: &B, whole: usize) -> Vec<f64> {
        let members = |system: usize| {
            (system % 7..whole)
                .step_by(3 + system % 90)
                .map(|member| member as u32)
        };
        let orders = (0..300).map(|system| members(system).count()).collect();
        let minors = Minors::new(backend, whole, orders, (0..300).flat_map(members).collect());
        let (blocks, mut out) = (
            backend.upload_wide(noise(minors.systems.entries)),
            backend.filled(whole * whole, 1.0),
        );
        backend.add_minors(&minors, &blocks, &backend.upload_wide(noise(300)), &mut out);
        backend.read_wide(&out).unwrap()
    }
    for whole in [5, 530] {
        assert_agree!(1 << 21, add(whole));
    }
}

#[test]
fn rows_are_summed_and_kept_non_negative_at_every_width() {
    fn sums<B: Backend>(backend: &B, [rank, width]: [usize; 2]) -> Vec<f64> {
        let (starts, count) = (vec![0, 700, 700, 900], 900);
        let partners = (0..2 * count)
            .map(|at| 3 + (at * at % 1009 + at / count) as u32 % 200)
            .collect();
        let cells = RowCells::new(
            backend,
            0,
            starts,
            partners,
            crate::data::convert(noise(count)),
        );
        let stack = backend.upload_wide(noise(203 * width + STACK_PADDING));
        let [mut curvatures, mut pulls, mut squares, mut steps] =
            [width * width, width, 1, width].map(|len| backend.zeros(3 * len));
        let out = RowSums {
            curvatures: &mut curvatures,
            pulls: &mut pulls,
            squares: &mut squares,
        };
        backend.sum_rows(&cells, [rank, width], &stack, out);
        backend.add_to_diagonals(&mut curvatures, [3, width], 1.0);
        backend.descend_nonnegative(
            width,
            3,
            [&curvatures, &backend.filled(3 * width, 0.1), &pulls],
            &mut steps,
        );
        // Each is brought to about the size of the sums of squares, which the tolerance follows.
        backend.combine(&mut steps, 1e3, &[]);
        backend
            .read_all([&curvatures, &pulls, &squares, &steps])
            .unwrap()
            .concat()
    }
    for shape in [[1, 1], [5, 6], [12, 12], [20, 21], [70, 71]] {
        assert_agree!(1 << 20, sums(shape));
    }
}
