//! Passes over a whole grid. A thread finds its neighbours from the shape, so there is no table of cells.

use super::kernel::{Call, Kernel, MOST_TRIPS, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::laplacian::Bend;
use crate::backend::{Laplacian, Storage};
use crate::error::Result;

static LAPLACIAN: Kernel = kernel!("laplacian", "lines");
static DIAGONALS: Kernel = kernel!("laplacian_diagonals", "lines");
static INTERPOLATE: Kernel = kernel!("interpolate", "lines");

/// Marks a line whose steps are all 1, and are not listed.
const EVEN: usize = u32::MAX as usize;

pub(crate) struct Stencil {
    len: usize,
    count: usize,
    lines: Array,
    steps: Array,
}

impl Stencil {
    pub(super) fn new(gpu: &Gpu, laplacian: &Laplacian) -> Self {
        let (mut lines, mut steps) = (Vec::new(), Vec::new());
        for line in &laplacian.lines {
            let first = if line.is_even() { EVEN } else { steps.len() };
            steps.extend(line.steps.iter().filter(|_| first != EVEN));
            lines.extend([line.fibres.size, line.fibres.stride, first].map(|word| word as u32));
            lines.push((line.stiffness as f32).to_bits());
        }
        Self {
            len: laplacian.len,
            count: laplacian.lines.len(),
            lines: gpu.upload_indices(lines),
            steps: gpu.upload_wide(steps),
        }
    }

    pub(super) fn apply(&self, gpu: &Gpu, bend: Bend<Array>, out: &Array) {
        let [pulls, pulled] = bend.pulls.unwrap_or([bend.source; 2]);
        let reads = [&self.lines, &self.steps, bend.source, pulls, pulled];
        gpu.dispatch(Call {
            kernel: &LAPLACIAN,
            constants: &scalars![even = EVEN, pulls = bend.pulls.is_some()],
            params: &scalars![len = self.len, lines = self.count, shift = bend.shift],
            reads: &reads.map(|array| array.whole(gpu)),
            writes: &[out.whole(gpu)],
            workgroups: self.len.div_ceil(THREADS),
        });
    }

    pub(super) fn diagonals(&self, gpu: &Gpu, shift: f64) -> [Array; 2] {
        let both = [(); 2].map(|()| gpu.zeros(self.len));
        gpu.dispatch(Call {
            kernel: &DIAGONALS,
            constants: &scalars![even = EVEN],
            params: &scalars![len = self.len, lines = self.count, shift],
            reads: &[&self.lines, &self.steps].map(|array| array.whole(gpu)),
            writes: &both.each_ref().map(|array| array.whole(gpu)),
            workgroups: self.len.div_ceil(THREADS),
        });
        both
    }
}

pub(super) fn interpolate(gpu: &Gpu, laplacian: &Laplacian, mut values: Array) -> Result<Array> {
    // A thread may search every mode from end to end. The host walks each fibre once, however long.
    let reach: usize = laplacian.lines.iter().map(|line| line.fibres.size).sum();
    if reach > MOST_TRIPS {
        let mut values = gpu.download(values)?;
        laplacian.interpolate(&mut values);
        return Ok(gpu.upload(values));
    }
    let (stencil, mut out) = (Stencil::new(gpu, laplacian), gpu.zeros(laplacian.len));
    for rounds_left in (0..stencil.count.max(1)).rev() {
        let unfinished = gpu.zeros(1);
        gpu.dispatch_long(
            UNTILED * stencil.len * reach,
            Call {
                kernel: &INTERPOLATE,
                constants: &scalars![even = EVEN],
                params: &scalars![
                    len = stencil.len,
                    lines = stencil.count,
                    is_last = rounds_left == 0
                ],
                reads: &[&stencil.lines, &stencil.steps, &values].map(|array| array.whole(gpu)),
                writes: &[&out, &unfinished].map(|array| array.whole(gpu)),
                workgroups: stencil.len.div_ceil(THREADS),
            },
        );
        std::mem::swap(&mut values, &mut out);
        if rounds_left > 0 && gpu.read_wide(&unfinished)?[0] == 0.0 {
            break;
        }
    }
    Ok(values)
}
