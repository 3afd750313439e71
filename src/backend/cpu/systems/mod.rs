//! Passes over a batch of small systems, a band of neighbours to a thread.

mod across_lanes;
mod blocked;
mod work;

use std::ops::Range;

use rayon::prelude::*;

use self::work::Work;
use super::Cpu;
use super::entrywise::halve;
use super::pieces::GRAIN;
use super::simd::{CpuReal, vectorised};
use crate::backend::{Inversion, Minors, Outputs, System, Systems};

/// A band has this many systems, so that those of like order can fill the vector lanes.
const FEWEST_IN_A_BAND: usize = 64;
/// Blocked products are faster above this order, or above `MANY_SIDES` in both order and right sides.
const LARGEST_ACROSS_LANES: usize = 128;
const MANY_SIDES: usize = 16;

pub(crate) struct Band {
    systems: Range<usize>,
    entries: Range<usize>,
    rows: Range<usize>,
    /// Its systems, counted and placed from its own start, in rising order.
    sorted: Vec<(usize, System)>,
}

pub(super) fn plan(list: &[System]) -> Vec<Band> {
    let (mut bands, mut start) = (Vec::new(), 0);
    for (at, last) in list.iter().enumerate() {
        let first = list[start];
        let entries = first.first_entry..last.first_entry + last.order * last.order;
        let is_full = entries.len() >= GRAIN / 2
            && (at - start + 1 >= FEWEST_IN_A_BAND || last.order > LARGEST_ACROSS_LANES);
        if is_full || at + 1 == list.len() {
            let within = |system: &System| System {
                order: system.order,
                first_entry: system.first_entry - first.first_entry,
                first_row: system.first_row - first.first_row,
            };
            let mut sorted: Vec<_> = list[start..=at].iter().map(within).enumerate().collect();
            sorted.sort_by_key(|(_, system)| system.order);
            bands.push(Band {
                systems: start..at + 1,
                entries,
                rows: first.first_row..last.first_row + last.order,
                sorted,
            });
            start = at + 1;
        }
    }
    bands
}

/// Each band's piece of an array. Those of an empty array are empty.
fn cut<'a, T>(
    mut all: &'a mut [T],
    bands: &[Band],
    len: impl Fn(&Band) -> usize,
) -> Vec<&'a mut [T]> {
    let piece = |band| all.split_off_mut(..len(band)).unwrap_or_default();
    bands.iter().map(piece).collect()
}

pub(crate) fn solve<T: CpuReal>(systems: &Systems<Cpu<T>>, matrices: &[T], outputs: Outputs<[T]>) {
    let bands = &systems.plan;
    let (sides, columns) = outputs.sides.unwrap_or((&mut [], 0));
    let (inverses, inversion) = outputs.inverses.unwrap_or((&mut [], Inversion::Root));
    let noise = outputs.noise.unwrap_or_default();
    let log_determinants = outputs.log_determinants.unwrap_or_default();
    (
        bands,
        cut(sides, bands, |band| band.rows.len() * columns),
        cut(inverses, bands, |band| band.entries.len()),
        cut(log_determinants, bands, |band| band.systems.len()),
    )
        .into_par_iter()
        .for_each(|(band, sides, inverses, log_determinants)| {
            let mut work = Work {
                matrices: &matrices[band.entries.clone()],
                sides,
                columns,
                noise: noise.get(band.rows.clone()).unwrap_or_default(),
                inverses,
                inversion,
                log_determinants,
            };
            let largest = if columns > MANY_SIDES {
                MANY_SIDES
            } else {
                LARGEST_ACROSS_LANES
            };
            let small = band
                .sorted
                .partition_point(|(_, system)| system.order <= largest);
            across_lanes::solve(&band.sorted[..small], &mut work);
            for &(number, system) in &band.sorted[small..] {
                blocked::solve(number, system, &mut work);
            }
        });
}

/// The band's systems that have any rows, each with its number in the band.
fn occupied(band: &Band) -> impl Iterator<Item = (usize, System)> {
    band.sorted
        .iter()
        .copied()
        .filter(|(_, system)| system.order > 0)
}

pub(super) fn multiply<T: CpuReal>(
    systems: &Systems<Cpu<T>>,
    matrices: &[T],
    vectors: &[T],
    out: &mut [T],
) {
    const LANES: usize = 8;
    let bands = &systems.plan;
    let band = |(band, out): (&Band, &mut [T])| {
        let (matrices, vectors) = (&matrices[band.entries.clone()], &vectors[band.rows.clone()]);
        vectorised(
            #[inline(always)]
            || {
                for (_, system) in occupied(band) {
                    let n = system.order;
                    let (whole, rest) = vectors[system.first_row..][..n].as_chunks::<LANES>();
                    let rows = matrices[system.first_entry..].chunks_exact(n);
                    for (out, row) in out[system.first_row..][..n].iter_mut().zip(rows) {
                        let (mut sums, row) = ([T::of(0.0); LANES], row.as_chunks::<LANES>());
                        for (a, b) in row.0.iter().zip(whole) {
                            (0..LANES).for_each(|lane| sums[lane] += a[lane] * b[lane]);
                        }
                        let terms = row.1.iter().zip(rest);
                        *out = terms.fold(halve(sums), |sum, (&a, &b)| sum + a * b);
                    }
                }
            },
        );
    };
    let pieces = cut(out, bands, |band| band.rows.len());
    (bands, pieces).into_par_iter().for_each(band);
}

pub(super) fn take_minors<T: CpuReal>(minors: &Minors<Cpu<T>>, matrix: &[T], out: &mut [T]) {
    let bands = &minors.systems.plan;
    let band = |(band, out): (&Band, &mut [T])| {
        for (_, system) in occupied(band) {
            let members = &minors.members[band.rows.start + system.first_row..][..system.order];
            let rows = out[system.first_entry..].chunks_exact_mut(system.order);
            // The members of a later matrix in a stack count on from those before it.
            let first = members[0] as usize / minors.whole * minors.whole;
            for (&member, out) in members.iter().zip(rows) {
                let row = &matrix[member as usize * minors.whole - first..];
                for (out, &other) in out.iter_mut().zip(members) {
                    *out = row[other as usize];
                }
            }
        }
    };
    let pieces = cut(out, bands, |band| band.entries.len());
    (bands, pieces).into_par_iter().for_each(band);
}

pub(super) fn add_minors<T: CpuReal>(
    minors: &Minors<Cpu<T>>,
    blocks: &[T],
    weights: &[T],
    out: &mut [T],
) {
    let partial = |band: &Band| {
        let mut sum = vec![T::of(0.0); minors.whole * minors.whole];
        for (number, system) in occupied(band) {
            let members = &minors.members[band.rows.start + system.first_row..][..system.order];
            let rows = blocks[band.entries.start + system.first_entry..].chunks_exact(system.order);
            let weight = weights[band.systems.start + number];
            for (&member, row) in members.iter().zip(rows) {
                let sum = &mut sum[member as usize * minors.whole..];
                for (&entry, &other) in row.iter().zip(members) {
                    sum[other as usize] += weight * entry;
                }
            }
        }
        sum
    };
    let partials: Vec<Vec<T>> = minors.systems.plan.par_iter().map(partial).collect();
    for partial in partials {
        out.iter_mut()
            .zip(partial)
            .for_each(|(out, entry)| *out += entry);
    }
}
