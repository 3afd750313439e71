//! Reads and writes of scattered entries, so that the rest of an array stays where it is.

use super::arena::Slab;
use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::Storage;
use crate::error::Result;

static PLACES: Kernel = kernel!("places");

/// The places that lie in one slab.
struct Part<'a> {
    slab: &'a Slab,
    /// Where each is in the caller's list.
    numbers: Vec<usize>,
    places: Array,
}

fn parts<'a>(gpu: &Gpu, array: &'a Array, places: &[usize]) -> Vec<Part<'a>> {
    let (slab_len, mut by_slab) = (gpu.slab_len(), vec![Vec::new(); array.slabs.len()]);
    for (number, place) in places.iter().enumerate() {
        by_slab[place / slab_len].push(number);
    }
    let mut parts = Vec::new();
    for (slab, numbers) in array.slabs.iter().zip(by_slab) {
        parts.extend(numbers.chunks(slab_len).map(|numbers| {
            let within = numbers
                .iter()
                .map(|&number| (places[number] % slab_len) as u32);
            Part {
                slab,
                numbers: numbers.to_vec(),
                places: gpu.upload_indices(within.collect()),
            }
        }));
    }
    parts
}

impl Part<'_> {
    fn carry(&self, gpu: &Gpu, scatters: bool, source: &Slab, out: &Slab) {
        gpu.dispatch(Call {
            kernel: &PLACES,
            constants: &scalars![scatters],
            params: &scalars![count = self.numbers.len()],
            reads: &[self.places.whole(gpu), source],
            writes: &[out],
            workgroups: self.numbers.len().div_ceil(THREADS),
        });
    }
}

pub(super) fn read(gpu: &Gpu, array: &Array, places: &[usize]) -> Result<Vec<f32>> {
    let parts = parts(gpu, array, places);
    let gather = |part: &Part| {
        let listed = gpu.zeros(part.numbers.len());
        part.carry(gpu, false, part.slab, listed.whole(gpu));
        listed
    };
    let (listed, mut values): (Vec<Array>, _) =
        (parts.iter().map(gather).collect(), vec![0.0; places.len()]);
    let read = gpu.read(&listed.iter().collect::<Vec<_>>())?;
    let numbers = parts.iter().flat_map(|part| &part.numbers);
    numbers
        .zip(read.concat())
        .for_each(|(&number, value)| values[number] = value);
    Ok(values)
}

pub(super) fn write(gpu: &Gpu, array: &Array, places: &[usize], values: &[f32]) {
    for part in parts(gpu, array, places) {
        let listed = gpu.upload(part.numbers.iter().map(|&number| values[number]).collect());
        part.carry(gpu, true, listed.whole(gpu), part.slab);
    }
}
