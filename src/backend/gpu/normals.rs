//! Standard normal numbers from a counter.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::{Array, Gpu};

static NORMALS: Kernel = kernel!("normals", "scramble");

pub(super) fn run(gpu: &Gpu, key: [u32; 2], size: f64, out: &Array) {
    let ([first, second], len) = (key.map(|word| word as usize), out.len);
    gpu.dispatch(Call {
        kernel: &NORMALS,
        constants: &[],
        params: &scalars![len, size, first, second],
        reads: &[],
        writes: &[out.whole(gpu)],
        workgroups: len.div_ceil(THREADS),
    });
}
